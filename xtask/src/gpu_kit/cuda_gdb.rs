//! The same scripts under cudbg-rs and under cuda-gdb: the values must agree, and both are timed.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cudbg_tests::{batch, device, toolkit};

use super::runner::{Runner, Step, skip};
use super::{MATRIX_MUL, MILLION_THREADS};

struct Race {
    name: &'static str,
    program: &'static str,
    arguments: &'static str,
    marker: &'static str,
    condition: &'static str,
    nexts: usize,
    printed: &'static [&'static str],
    /// How many times faster we aim to be.
    goal: u32,
}

const FIRST_THREAD: &str = " if blockIdx.x + blockIdx.y + threadIdx.x + threadIdx.y == 0";
const RACES: [Race; 4] = [
    Race {
        name: "first-stop",
        program: MATRIX_MUL,
        arguments: "32 64 32",
        marker: "kernel",
        condition: "",
        nexts: 0,
        printed: &["shape"],
        goal: 2,
    },
    Race {
        name: "100-next",
        program: MATRIX_MUL,
        arguments: "32 64 32",
        marker: "kernel",
        condition: FIRST_THREAD,
        nexts: 100,
        printed: &["sum", "start"],
        goal: 5,
    },
    Race {
        name: "variable-condition",
        program: MILLION_THREADS,
        arguments: "",
        marker: "label",
        condition: " if id == 20000",
        nexts: 0,
        printed: &["id", "blockIdx.x"],
        goal: 10,
    },
    Race {
        name: "coordinate-condition",
        program: MILLION_THREADS,
        arguments: "",
        marker: "label",
        condition: " if blockIdx.x == 1171 && threadIdx.x == 224",
        nexts: 0,
        printed: &["id"],
        goal: 50,
    },
];

pub fn run(runner: &mut Runner) {
    for race in &RACES {
        runner.step(&format!("cuda-gdb/{}", race.name), 25, |step| compare(step, race));
    }
}

/// The seconds that `command` takes, and the values that it prints.
fn timed(step: &Step, command: &mut Command) -> Result<(f64, Vec<String>)> {
    let start = Instant::now();
    let finished = step.run(command)?;
    let values = finished.stdout.lines().filter(|line| line.starts_with('$')).map(String::from);
    Ok((start.elapsed().as_secs_f64(), values.collect()))
}

fn compare(step: &Step, race: &Race) -> Result<String> {
    let program = step.program(race.program)?;
    let mut script = vec![
        format!("break {}{}", program.location(race.marker), race.condition),
        format!("run {}", race.arguments),
        "delete".into(),
    ];
    script.extend(std::iter::repeat_n("next".into(), race.nexts));
    script.extend(race.printed.iter().map(|expression| format!("print {expression}")));
    let script: Vec<_> = script.iter().map(String::as_str).collect();

    let (ours, our_values) = timed(step, batch(&script).arg(&program))?;
    ensure!(our_values.len() == race.printed.len(), "we printed {our_values:?}");
    let Some(cuda_gdb) = toolkit::find("cuda-gdb").ok().filter(|_| device() == "gpu") else {
        return skip(format_args!("it needs cuda-gdb and a GPU; ours took {ours:.2} s"));
    };
    let mut command = Command::new(cuda_gdb);
    command.args(["-nx", "-batch", "-ex", "set breakpoint pending on"]);
    command.args(script.iter().flat_map(|line| ["-ex", line])).arg(&program);
    let allowed = step.time_left().as_secs_f64();
    let (theirs, bound) = match timed(step, &mut command) {
        Ok((theirs, their_values)) => {
            ensure!(
                our_values == their_values,
                "we printed {our_values:?}, and cuda-gdb {their_values:?}"
            );
            (theirs, "")
        }
        Err(_) if step.time_left() == Duration::ZERO => (allowed, "values not compared, over "),
        Err(error) => return Err(error),
    };
    Ok(format!(
        "{bound}{:.1} times faster (goal {}): {ours:.2} s against {theirs:.2} s",
        theirs / ours,
        race.goal
    ))
}
