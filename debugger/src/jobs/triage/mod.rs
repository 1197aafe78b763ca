//! `cudbg-rs triage`: run a job with no breakpoints, and explain it if it crashes or hangs.

mod findings;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use cudbg_backend::host::{Exit, Signal, SignalPolicy};

use self::findings::{Findings, Outcome};
use super::hang::host_name;
use crate::frontend::console::Console;
use crate::frontend::report::Sink;
use crate::session::stop::Cause;
use crate::session::{Arguments, Interruption, RunOptions, Session, find_program};

/// `EX_SOFTWARE` of sysexits.h.
const GPU_FAULT: u8 = 70;
/// As from timeout(1).
const TIME_LIMIT: u8 = 124;
const CRASH_SIGNALS: [&str; 7] =
    ["SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"];
/// A scheduler may send these to the job itself as well as to us.
const END_SIGNALS: [&str; 2] = ["SIGTERM", "SIGHUP"];

#[derive(clap::Args)]
pub struct Args {
    /// Report a hang and end the job after this long, with exit code 124
    #[arg(long, value_name = "SECONDS", value_parser = crate::cli::seconds)]
    timeout: Option<Duration>,
    /// Print the report as one JSON object; the program's output goes to stderr
    #[arg(long)]
    json: bool,
    /// Where to write the GPU core file [default: PROGRAM-HOST-PID.nvcudmp]
    #[arg(long, value_name = "FILE")]
    core: Option<PathBuf>,
    /// Write no core file
    #[arg(long, conflicts_with = "core")]
    no_core: bool,
    #[command(flatten)]
    run: RunOptions,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM ARGS")]
    command: Vec<OsString>,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("Name a program to run.")?;
    let mut session = super::quiet_session(args.run.clone())?;
    let (executable, arguments) = with_interpreter(Path::new(program), arguments)?;
    configure(&mut session, arguments, args.json);
    session.load_program(&executable)?;
    args.timeout.inspect(|&limit| session.remote().limit_time(limit));
    session.launch()?;
    let pid = session.process()?.pid();
    forward_user_signals(pid)?;
    let (mut findings, code) = run(&mut session, pid)?;
    if !args.no_core && has_kernels(&session) {
        let name = Path::new(program).file_name().unwrap_or_default().display();
        let path =
            args.core.unwrap_or_else(|| format!("{name}-{}-{pid}.nvcudmp", host_name()).into());
        match session.live_gpu()?.generate_core(&path, true) {
            Ok(()) => findings.core = Some(path.display().to_string()),
            Err(error) => session
                .warn(format_args!("No core file was written to {}: {error}", path.display())),
        }
    }
    Console::new(args.json, None).show(&findings, None);
    Ok(code.into())
}

/// The program to start, which for a script is the one on its `#!` line, and its arguments.
fn with_interpreter(program: &Path, arguments: &[OsString]) -> Result<(PathBuf, Vec<OsString>)> {
    let path = find_program(program)?;
    let mut line = Vec::new();
    let file = File::open(&path).with_context(|| format!("Cannot read {}", path.display()))?;
    BufReader::new(file).take(libc::PATH_MAX as u64).read_until(b'\n', &mut line)?;
    let Some(command) = line.strip_prefix(b"#!") else {
        return Ok((program.into(), arguments.to_vec()));
    };
    let mut words = (command.trim_ascii().splitn(2, u8::is_ascii_whitespace))
        .map(|word| OsStr::from_bytes(word.trim_ascii()).to_owned());
    let interpreter = words.next().unwrap_or_default().into();
    Ok((interpreter, words.chain([path.into()]).chain(arguments.iter().cloned()).collect()))
}

/// Schedulers send these to the process that they started, to ask for a checkpoint.
fn forward_user_signals(pid: u32) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([libc::SIGUSR1, libc::SIGUSR2])?;
    std::thread::spawn(move || {
        for signal in signals.forever().filter_map(|number| number.try_into().ok()) {
            let _ =
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.cast_signed()), Some(signal));
        }
    });
    Ok(())
}

/// The job must behave as it does alone.
fn configure(session: &mut Session, arguments: Vec<OsString>, json: bool) {
    let settings = &mut session.settings;
    settings.arguments = Arguments::List(arguments);
    settings.stdout_is_reserved = json;
    settings.launch_stacks = true;
    settings.randomize = true;
    // Ctrl-C asks for the report, and must not end the job first.
    for signal in Signal::all().filter(|&signal| signal != Signal::INT) {
        let stop = CRASH_SIGNALS.iter().chain(&END_SIGNALS).any(|name| *name == signal.to_string());
        settings.signals.insert(signal, SignalPolicy { stop, print: false, pass: true });
    }
}

fn has_kernels(session: &Session) -> bool {
    session.gpu().is_ok_and(|gpu| {
        gpu.snapshot().is_ok_and(|state| !state.warps.is_empty() || state.has_fault())
    })
}

/// Runs until there is something to report. Also gives our exit code.
fn run(session: &mut Session, pid: u32) -> Result<(Findings, u8)> {
    let by_signal = |signal: Signal| 128 + signal.number() as u8;
    let mut findings = Findings::about(pid);
    loop {
        let cause = match session.resume() {
            Ok(stop) => stop.cause,
            // A job is worth more than its report.
            Err(error)
                if session.gpu_failure().is_some()
                    && session.process().is_ok()
                    && !findings.host_only =>
            {
                findings.host_only = true;
                session.warn(format_args!(
                    "GPU faults will not be explained. {}",
                    session.gpu_failure().map_or(error.to_string(), Into::into)
                ));
                continue;
            }
            Err(error) => return Err(error),
        };
        let (outcome, code) = match (cause, session.last_exit) {
            (_, Some(Exit::Code(exit_code))) => (Outcome::Exited { exit_code }, exit_code as u8),
            (_, Some(Exit::Signal(signal))) => {
                (Outcome::Killed { signal: signal.to_string() }, by_signal(signal))
            }
            (Cause::Fault { text, fault, .. }, _) => (Outcome::GpuFault { text, fault }, GPU_FAULT),
            (Cause::Signal { signal, description }, _) => match Signal::parse(&signal) {
                Some(Signal::INT) => {
                    let thread = session.current_host_thread()?;
                    session.process()?.set_resume_signal(thread, Some(Signal::INT))?;
                    continue;
                }
                // A handler may recover. One that raises the signal again brings us back here.
                Some(raised) if !session.process()?.handles(raised) => {
                    match END_SIGNALS.contains(&signal.as_str()) {
                        true => (Outcome::Interrupted, by_signal(raised)),
                        false => (Outcome::HostCrash { signal, description }, by_signal(raised)),
                    }
                }
                _ => continue,
            },
            (Cause::Interrupt, _) if session.interruption() == Some(Interruption::TimeLimit) => {
                (Outcome::TimeLimit, TIME_LIMIT)
            }
            (Cause::Interrupt, _) => {
                session.is_over();
                let asked = session.exit_request.as_ref().and_then(|request| request.code);
                (Outcome::Interrupted, asked.unwrap_or(by_signal(Signal::INT)))
            }
            _ => continue,
        };
        findings.gather(session, outcome)?;
        return Ok((findings, code));
    }
}
