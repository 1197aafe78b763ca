//! Runs other programs with their output on the terminal.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cudbg_tests::root;

#[derive(Clone, Copy, PartialEq)]
pub enum Profile {
    Debug,
    Release,
}

pub fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().display().to_string();
    let status =
        command.status().with_context(|| format!("cannot run {name}; is it installed?"))?;
    let arguments = command.get_args().map(|argument| argument.to_string_lossy());
    ensure!(status.success(), "`{name} {}` failed ({status})", Vec::from_iter(arguments).join(" "));
    Ok(())
}

/// cargo in the checkout, with the given blank-separated arguments.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).args(arguments.split_whitespace());
    // Build scripts watch what `cargo run` sets for us; passed on, it would make them run again.
    let ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| ours(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command
}

pub fn target_folder() -> Result<PathBuf> {
    let this = env::current_exe()?;
    Ok(this.ancestors().nth(2).context("xtask runs from the target folder")?.into())
}

/// Builds `cudbg-rs` and gives its path.
pub fn build_binary(profile: Profile) -> Result<PathBuf> {
    let (arguments, folder) = match profile {
        // The same build as the tests', so that nothing is compiled a second time.
        Profile::Debug => ("build --locked --workspace --all-targets", "debug"),
        Profile::Release => ("build --locked --release", "release"),
    };
    run(&mut cargo(arguments))?;
    Ok(target_folder()?.join(folder).join("cudbg-rs"))
}
