//! The traced program's own behaviour, its children, its ranks and its own use of CUPTI.

use std::process::Command;

use cudbg_tests::{Program, Run, binary, toolkit};

use crate::{Folder, count, report, rows, workload};

#[test]
fn input_output_and_exit_code_are_the_programs() {
    let folder = Folder::new();
    let mut shell = folder.trace("sh");
    let ended = shell.args(["-c", "cat; exit 42"]).start_with("typed\n", false).finish().exits(42);
    assert_eq!(ended.stdout, "typed\n");
    ended.shows("cudbg-rs trace: the program never used CUDA\ncudbg-rs trace: wrote t.trace ...");
    assert_eq!(folder.report()["complete"], true);
}

#[test]
fn the_first_process_to_use_cuda_gets_the_name_and_others_add_their_pid() {
    let folder = Folder::new();
    let ended =
        folder.trace("sh").args(["-c", "\"$0\" 2; \"$0\" 5 & echo $!; wait"]).arg(workload()).run();
    let second = format!("t.{}.trace", ended.stdout.trim());
    ended.exits(0).shows(&format!("~ wrote t.trace\n~ wrote {second}\n! incomplete"));
    assert_eq!(count(&folder.report(), "kernels", "tick()"), 2);
    let both = report(&[folder.path("t.trace"), folder.path(&second)]);
    assert_eq!((count(&both, "kernels", "tick()"), &both["complete"]), (7, &true.into()));
}

#[test]
fn forty_ranks_give_forty_files_and_one_timeline_with_their_hot_function() {
    let folder = Folder::new();
    let mut mpirun = Command::new(toolkit::path("mpirun"));
    mpirun.current_dir(&folder.0).args(["--allow-run-as-root", "--oversubscribe", "-n", "40"]);
    mpirun.arg(binary()).args(["trace", "--device", "sim", "--cpu", "-o", "t.trace"]);
    let ended = mpirun.arg(workload()).arg("hot").run().exits(0).shows("! no CPU samples");
    assert_eq!(ended.stderr.matches("hot part done\n").count(), 40);

    assert_eq!(folder.traces().len(), 40);
    let files: Vec<_> = (0..40).map(|rank| folder.path(&format!("t.rank{rank}.trace"))).collect();
    let report = report(&files);
    assert_eq!(count(&report, "kernels", "tick()"), 80);
    assert!(rows(&report, "kernels")[0]["spread"]["slowest_rank"].is_u64());
    let hottest = &rows(&report, "samples")[0];
    assert!(hottest["name"] == "hotFunction()" && hottest["caller"] == "hotCaller()", "{hottest}");

    let timeline = folder.perfetto();
    let ranks =
        rows(&timeline, "processes").iter().filter(|name| name.to_string().starts_with("\"rank "));
    assert_eq!(ranks.count(), 40);
    assert!(timeline["slices"]["hotCaller() > hotFunction()"].as_u64() >= Some(40));
    assert!(timeline["slices"]["main > hotCaller()"].as_u64() >= Some(40));
}

#[test]
fn a_program_that_collects_records_keeps_them_and_the_trace_has_a_gap() {
    let program = Program::build("tests/fixtures/trace/own_records.cu -lcupti");
    for (before, lookup) in
        [(0, None), (2, None), (0, Some("libcupti.so.13")), (2, Some("libcupti.so.13"))]
    {
        let folder = Folder::new();
        let ended = folder.trace(&program).arg(before.to_string()).args(lookup).run().exits(0);
        ended.shows("subscribed 0, kernels 3, others 0\n~ the recorder stepped aside");
        let report = folder.report();
        assert_eq!(
            (count(&report, "kernels", "tick()"), &report["complete"]),
            (before, &false.into())
        );
        folder.cudbg("export t.trace -o t.json").run().exits(0);
        let timeline = std::fs::read_to_string(folder.path("t.json")).unwrap();
        assert!(timeline.contains("\"cat\":\"unfinished\"") && timeline.contains("not recording"));
    }
}
