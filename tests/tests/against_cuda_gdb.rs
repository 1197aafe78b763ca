//! At each of many stops, the real cuda-gdb reads the core file that we wrote and shows the same
//! backtrace, locals and arguments as we do, live and from that file.

use std::path::Path;
use std::process::Command;

use cudbg_tests::{Run, batch, cudbg, sample, toolkit};
use regex::Regex;

const MARK: &str = "@@@";
const NOT_LIVE: &str = "<optimized out>";

struct Stop {
    /// The line's marker and a condition; `None` runs on to a fault.
    at: Option<(&'static str, &'static str)>,
    /// How many frames' variables to compare.
    frames: usize,
    /// Lines that follow from the program's arithmetic.
    expected: &'static [&'static str],
}

const fn stop(
    marker: &'static str,
    condition: &'static str,
    frames: usize,
    expected: &'static [&'static str],
) -> Stop {
    Stop { at: Some((marker, condition)), frames, expected }
}

/// The commands whose output is compared, between two marks.
fn questions(stop: &Stop) -> Vec<String> {
    let mut commands = vec![format!("echo {MARK}"), "backtrace".to_owned()];
    for level in 0..stop.frames {
        commands.extend([&format!("frame {level}"), "info locals", "info args"].map(String::from));
    }
    commands.push(format!("echo {MARK}"));
    commands
}

fn answers(output: &str) -> Vec<String> {
    output.split(MARK).skip(1).step_by(2).map(String::from).collect()
}

fn ask_core(mut debugger: Command, core: &Path, focus: &str, stop: &Stop) -> String {
    debugger.args([
        "-q",
        "-nx",
        "-batch",
        "-ex",
        &format!("target cudacore {}", core.display()),
        "-ex",
        focus,
    ]);
    for command in questions(stop) {
        debugger.args(["-ex", &command]);
    }
    answers(&debugger.run_merged().exits(0).stdout).concat()
}

/// Equal, except that cuda-gdb shows a stale number for a register that is about to be written.
/// Returns whether that was so.
fn agrees_but_for_stale(ours: &str, theirs: &str) -> Option<bool> {
    // cuda-gdb looks for the text behind a device `char *` in host memory, and finds none.
    let text = Regex::new(r#"(0x[0-9a-f]+) "\w*""#).unwrap();
    let ours = &*text.replace_all(ours, "$1 <error: Cannot access memory at address $1>");
    let pattern = regex::escape(ours).replace(NOT_LIVE, "[^,]+");
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(theirs).then_some(ours != theirs)
}

/// The lines with each frame's variables sorted, since cuda-gdb lists them in hash order.
fn by_name(answer: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = answer.lines().collect();
    for frame in lines.split_mut(|line| line.starts_with('#')) {
        frame.sort_by_key(|line| line.split(" = ").next());
    }
    lines
}

/// cuda-gdb repeats the launch's shape on a call that is inlined into the kernel.
fn without_shape_on_inlined_calls(theirs: &str, ours: &str) -> String {
    let shaped = Regex::new(r"(\w+)<<<\S+>>>").unwrap();
    let kernel = shaped.captures(ours).map(|found| found[1].to_owned());
    let keep_on_kernel = |found: &regex::Captures| {
        found[usize::from(kernel.as_deref() != Some(&found[1]))].to_owned()
    };
    shaped.replace_all(theirs, keep_on_kernel).into_owned()
}

fn check(name: &str, arguments: &[&str], stops: &[Stop]) {
    let (program, folder) = (sample(name), tempfile::tempdir().unwrap());
    let core = |index: usize| folder.path().join(format!("{index}.core"));
    let mut commands = Vec::new();
    for (index, stop) in stops.iter().enumerate() {
        commands.extend(stop.at.map(|(marker, condition)| {
            format!("tbreak {} if {condition}", program.location(marker))
        }));
        commands.push(if index == 0 { "run" } else { "continue" }.to_owned());
        commands.extend([
            "cuda block thread".to_owned(),
            format!("generate-cuda-core {}", core(index).display()),
        ]);
        commands.extend(questions(stop));
    }
    let commands: Vec<&str> = commands.iter().map(String::as_str).collect();
    let live =
        batch(&commands).arg("--args").arg(&program).args(arguments).run_merged().exits(0).stdout;
    let focus = Regex::new(r"(?m)^block (\(\S+\)), thread (\(\S+\))$").unwrap();
    let focuses: Vec<_> = focus
        .captures_iter(&live)
        .map(|at| format!("cuda block {} thread {}", &at[1], &at[2]))
        .collect();
    assert_eq!((answers(&live).len(), focuses.len()), (stops.len(), stops.len()), "{live}");

    let mut problems = Vec::new();
    for (index, (stop, live)) in stops.iter().zip(answers(&live)).enumerate() {
        let what = format!("{name} at {:?}", stop.at);
        for line in stop.expected {
            assert!(live.lines().any(|shown| shown == *line), "{what}: no `{line}` in\n{live}");
        }
        assert_eq!(ask_core(cudbg(), &core(index), &focuses[index], stop), live, "{what}");
        let theirs =
            ask_core(Command::new(toolkit::path("cuda-gdb")), &core(index), &focuses[index], stop);
        let theirs = without_shape_on_inlined_calls(&theirs, &live);
        assert_eq!(
            theirs.lines().count(),
            live.lines().count(),
            "{what}:\n{live}\ncuda-gdb:\n{theirs}"
        );
        let mut stale = 0;
        for (ours, theirs) in by_name(&live).into_iter().zip(by_name(&theirs)) {
            match agrees_but_for_stale(ours, theirs) {
                Some(was_stale) => stale += usize::from(was_stale && !ours.starts_with('#')),
                None => problems.push(format!("{what}\n  ours:     {ours}\n  cuda-gdb: {theirs}")),
            }
        }
        // One instruction writes one value.
        assert!(
            stale <= 1,
            "{what}: cuda-gdb has values that we lack:\n{live}\ncuda-gdb:\n{theirs}"
        );
    }
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

#[test]
fn each_address_space_and_type() {
    check(
        "variables",
        &[],
        &[
            stop(
                "filled",
                "id == 69",
                1,
                &["history = {69, 138, 207}", "letter = 117 'u'", "little = -69", "odd = true"],
            ),
            stop(
                "spaces",
                "id == 69",
                1,
                &[
                    "counter = {total = 100}",
                    "settings = {stride = 3, gain = 0.75, mode = 5, bias = -9, phase = Compute}",
                ],
            ),
            stop("odd", "id == 69", 1, &["value = 700", "count = 128"]),
            stop("inlined", "x == 69", 2, &["square = 4761"]),
            stop(
                "blend",
                "blockIdx.x == 1 && threadIdx.x == 5",
                2,
                &["mixed = 207", "wide = 1099511627983", "weight = 1.5"],
            ),
            // cuda-gdb misplaces the caller of this frame, which is over-aligned.
            stop(
                "narrow",
                "id == 69",
                1,
                &["h = 69.25", "b = -1.5", "corner = {x = 1, y = 2, z = 3, w = 69}"],
            ),
            stop(
                "store",
                "id == 69",
                1,
                &["value = 329209", "mixed = 208.75", "narrowed = 388.75"],
            ),
        ],
    );
    check(
        "variables",
        &[],
        &[
            stop("even", "id == 10", 1, &["history = {10, 20, 30}", "odd = false"]),
            stop("method", "amount == 10", 2, &["amount = 10", "counter = {total = 100}"]),
            stop("store", "id == 10", 1, &["counter = {total = 110}", "value = 220"]),
        ],
    );
}

#[test]
fn a_divergent_warp() {
    check(
        "divergence",
        &[],
        &[
            stop("branch", "id == 39", 1, &["id = 39"]),
            stop("odd", "id == 39", 1, &["id = 39"]),
            stop("recurse", "threadIdx.x == 39 && n == 4", 2, &["n = 4"]),
            stop(
                "recursion",
                "threadIdx.x == 39 && n == 0",
                6,
                &["n = 0", "n = 1", "n = 2", "n = 3", "n = 4"],
            ),
            stop("add", "threadIdx.x == 39 && n == 3", 3, &["below = 3"]),
            stop("join", "id == 39", 1, &["value = 10"]),
            stop("exchange", "id == 39", 1, &["value = 10"]),
            stop("even", "id == 12", 1, &["id = 12"]),
            stop("square-return", "x == 12", 2, &["product = 144"]),
        ],
    );
}

#[test]
fn a_tiled_product() {
    check(
        "matrixMul",
        &[],
        &[
            stop("kernel", "row == 19 && column == 37", 1, &["tx = 5", "ty = 3"]),
            stop("load", "row == 19 && column == 37", 1, &["sum = 0", "start = 0"]),
            stop(
                "element",
                "row == 19 && column == 5 && blockIdx.x == 2",
                2,
                &["height = 32", "width = 32"],
            ),
            stop("accumulate", "row == 19 && column == 37 && k == 7", 1, &["k = 7"]),
            stop("barrier", "row == 19 && column == 37", 1, &["start = 16"]),
            stop(
                "store",
                "row == 19 && column == 37",
                1,
                &["shape = {rows = 32, inner = 32, columns = 48}"],
            ),
        ],
    );
}

#[test]
fn nested_calls_and_structures() {
    check(
        "language",
        &[],
        &[
            stop("assert", "id == 12", 1, &["forbidden = -1"]),
            stop("work", "id == 12", 2, &["id = 12"]),
            stop("recurse", "threadIdx.x == 12 && n == 3", 4, &["n = 3", "n = 4"]),
            stop("leaf", "threadIdx.x == 12", 6, &["n = 1", "n = 2"]),
        ],
    );
}

#[test]
fn faults() {
    check(
        "faults",
        &["wild"],
        &[
            stop("shared", "id == 173", 1, &["culprit = true", "slot = 45", "fault = WILD"]),
            Stop { at: None, frames: 2, expected: &["value = 173", "offset = 1099511628468"] },
        ],
    );
    check("faults", &["misaligned"], &[Stop { at: None, frames: 2, expected: &["offset = 693"] }]);
}
