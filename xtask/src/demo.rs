//! Opens the debugger on `samples/matrixMul`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use cudbg_tests::{line_of, root, toolkit};

use crate::setup;
use crate::shell::{Profile, build_binary, run};

const SOURCE: &str = "samples/matrixMul.cu";

#[derive(clap::Args)]
pub struct Args {
    /// Options for cudbg-rs, such as `--device sim`
    #[arg(allow_hyphen_values = true)]
    options: Vec<OsString>,
}

pub fn main(args: Args) -> Result<()> {
    let program = root().join("samples/matrixMul");
    compile(&program)?;
    let binary = build_binary(Profile::Release)?;
    let line = line_of(SOURCE, "kernel");
    eprintln!("Try: break matrixMul.cu:{line}, run, print threadIdx, next, delete, continue\n");
    let mut debugger = Command::new(binary);
    Err(debugger.env("PATH", toolkit::search_path()).args(args.options).arg(program).exec().into())
}

/// Uses the machine's own nvcc where there is one, since that suits its driver.
fn compile(program: &Path) -> Result<()> {
    let mut nvcc = Command::new("nvcc");
    if Command::new("nvcc").arg("--version").output().is_err() {
        setup::install(&toolkit::CUDA)?;
        nvcc = Command::new(toolkit::find("nvcc")?);
        nvcc.arg("-L").arg(toolkit::find("cuda")?.join("lib"));
    }
    // With the PTX that comes along, this runs on every supported GPU.
    run(nvcc.current_dir(root()).args(["-g", "-G", "-arch=sm_75", SOURCE, "-o"]).arg(program))
}
