//! Installs the pinned tools.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use cudbg_tests::toolkit::{self, COMPONENTS, Component, Source};

use crate::shell::run;

pub fn install_all() -> Result<()> {
    COMPONENTS.iter().try_for_each(install)
}

pub fn install(component: &Component) -> Result<()> {
    let Component { name, source, packages } = component;
    let installed = component.install_once(|folder| {
        eprintln!("Installing {name} into {}", folder.display());
        match source {
            Source::Wheels => wheels(folder, packages),
            Source::Virtualenv => virtualenv(folder, packages),
            Source::Conda => run(micromamba(folder)?.args(*packages)),
            Source::CondaFiles => run(micromamba(folder)?.arg("--no-deps").args(*packages)),
            Source::Npm => npm(folder, packages),
        }
    });
    installed.with_context(|| format!("cannot install {name}; a second run resumes here"))
}

fn pip_install(python: impl AsRef<Path>) -> Command {
    let mut pip = Command::new(python.as_ref());
    pip.args(["-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]);
    pip.env("PIP_ROOT_USER_ACTION", "ignore");
    pip
}

fn wheels(folder: &Path, packages: &[&str]) -> Result<()> {
    run(pip_install("python3").args(["--no-deps", "--target"]).arg(folder).args(packages))?;
    for package in fs::read_dir(folder.join("nvidia"))? {
        add_linker_names(&package?.path().join("lib"))?;
    }
    Ok(())
}

/// Wheels cannot hold symbolic links, so they lack the `libx.so` that `-lx` looks for.
fn add_linker_names(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if let Some((stem, _version)) = name.to_string_lossy().split_once(".so.") {
            symlink(&name, folder.join(format!("{stem}.so")))?;
        }
    }
    Ok(())
}

fn virtualenv(folder: &Path, packages: &[&str]) -> Result<()> {
    run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
    run(pip_install(folder.join("bin/python")).args(packages))
}

fn micromamba(folder: &Path) -> Result<Command> {
    // It refuses a folder that exists and is not yet an environment.
    fs::remove_dir(folder)?;
    let mut command = Command::new("micromamba");
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(folder);
    Ok(command)
}

fn npm(folder: &Path, packages: &[&str]) -> Result<()> {
    let mut npm = Command::new(toolkit::find("node")?);
    npm.arg(toolkit::find("npm")?).args(["install", "--ignore-scripts", "--no-audit", "--no-fund"]);
    run(npm.args(["--loglevel=error", "--prefix"]).arg(folder).args(packages))
}
