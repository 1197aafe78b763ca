//! The GPU kit: a folder that tests the product on a machine with a GPU and only its driver.
//!
//! `pack` makes the folder. A copy of this program inside it runs the steps.

mod cuda_gdb;
mod cupti;
mod frameworks;
mod pack;
mod recordings;
mod runner;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use cudbg_tests::session::Session;
use cudbg_tests::{batch, cudbg, device, toolkit};

use self::runner::{Runner, Step, skip};

const MATRIX_MUL: &str = "samples/matrixMul.cu";
const FAULTS: &str = "samples/faults.cu";
const MILLION_THREADS: &str = "samples/millionThreads.cu";
/// Sessions in this folder ask what the documents leave open.
const QUESTIONS: &str = "hardware/";

#[derive(clap::Args)]
pub struct Args {
    /// The folder to create [default: target/gpu-kit]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Pack this cudbg-rs, and do not build one
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run the steps and save their results in this folder, as the kit's `run` script does
    #[arg(long, hide = true)]
    run: Option<PathBuf>,
    /// With --run, only the steps whose name contains one of these
    #[arg(hide = true, requires = "run")]
    only: Vec<String>,
}

pub fn main(args: Args) -> Result<()> {
    let Some(results) = args.run else { return pack::pack(args.out, args.binary) };
    let mut runner = Runner::new(results, args.only)?;
    let (questions, sessions): (Vec<_>, Vec<_>) =
        Session::all()?.into_iter().partition(|session| session.name.starts_with(QUESTIONS));

    // The phases add up to nine minutes. What one leaves unused passes to the next.
    runner.phase("Probes", 30);
    runner.step("machine", 10, describe_machine);
    runner.step("probe/worker", 15, |step| probe(step, None));
    runner.step("probe/in-process", 15, |step| probe(step, Some("CUDBG_DRIVER_IN_PROCESS")));
    runner.phase("Recordings", 30);
    recordings::run(&mut runner);
    runner.phase("Open questions", 45);
    run_sessions(&mut runner, &questions);
    runner.phase("Sessions", 180);
    run_sessions(&mut runner, &sessions);
    runner.phase("CUPTI", 90);
    cupti::run(&mut runner);
    runner.phase("Beside cuda-gdb", 85);
    cuda_gdb::run(&mut runner);
    runner.phase("PyTorch and Triton", 80);
    frameworks::run(&mut runner);
    runner.finish()
}

fn describe_machine(step: &Step) -> Result<String> {
    step.run(cudbg().arg("doctor"))?;
    let found = step.run(
        batch(&["break misbehave", "run", "info cuda devices", "info cuda calls"])
            .arg(step.program(FAULTS)?.path),
    )?;
    let telling =
        found.stdout.lines().filter(|line| line.contains(" sm_") || line.contains("revision"));
    let mut words: Vec<_> =
        telling.flat_map(str::split_whitespace).filter(|word| !word.starts_with("0x")).collect();
    ensure!(!words.is_empty(), "no device was described");
    let driver = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
    words.extend(driver.lines().next());
    Ok(words.join(" "))
}

/// The handshake, one breakpoint and a resume, with every call and event in the log.
fn probe(step: &Step, variable: Option<&str>) -> Result<String> {
    let mut command = batch(&["break misbehave", "run", "delete", "continue"]);
    command.arg(step.program(FAULTS)?.path).env("CUDBG_API_LOG", step.file("api.log"));
    command.envs(variable.map(|name| (name, "1")));
    step.expect(&mut command, "Breakpoint 1, misbehave...\nstatus: cudaSuccess")?;
    Ok(String::new())
}

fn run_sessions(runner: &mut Runner, sessions: &[Session]) {
    for session in sessions {
        runner.step(&format!("session/{}", session.name), 30, |step| {
            if !session.applies_to(&device()) {
                return skip("it is for the other device");
            }
            if let Some(tool) =
                session.tools().into_iter().find(|tool| toolkit::find(tool).is_err())
            {
                return skip(format_args!("it needs {tool}"));
            }
            session.run_within(step.time_left())?;
            let question = session.purpose().filter(|_| session.name.starts_with(QUESTIONS));
            Ok(question.map(|question| format!("{question} Yes.")).unwrap_or_default())
        });
    }
}
