//! The doctor's questions to a driver: NVIDIA's own, which finds no device here, and a mock.

use std::path::Path;
use std::process::Command;

use cudbg_tests::{Program, Run, cudbg, sample, toolkit};

use crate::tree::Findings;

const DRIVER_AREAS: &[&str] = &["gpu.none", "gpu.supported", "driver."];

fn doctor(libraries: &Path, wait: &str) -> Command {
    let mut command = cudbg();
    command
        .args(["doctor", "--wait", wait])
        .env("LD_LIBRARY_PATH", libraries)
        .env_remove("CUDA_VISIBLE_DEVICES");
    command
}

fn mock(behaviour: &str, wait: &str) -> Command {
    let driver = Program::build("tests/fixtures/mockDriver.c -shared -fPIC -o libcuda.so.1");
    let mut command = doctor(driver.folder(), wait);
    command.env("MOCK_INIT", behaviour);
    command
}

/// Most of these tests need a machine without a GPU, as CI is.
fn has_real_gpu() -> bool {
    let found = Path::new("/proc/driver/nvidia").exists();
    if found {
        eprintln!("skipped: this machine has an NVIDIA driver");
    }
    found
}

#[test]
fn no_driver_and_no_device_are_told_apart() {
    if has_real_gpu() {
        return;
    }
    Findings::of(&mut doctor(Path::new(""), "60"))
        .about(DRIVER_AREAS)
        .are(&["error driver.missing"]);
    Findings::of(&mut doctor(&toolkit::path("driver590"), "60"))
        .about(DRIVER_AREAS)
        .are(&["error gpu.none"])
        .mention("cuInit returned 100");
}

#[test]
fn a_failed_start_prints_the_finding() {
    if has_real_gpu() {
        return;
    }
    let mut debugger = cudbg();
    debugger.args(["--device", "gpu", "-batch", "-ex", "run"]).arg(sample("matrixMul"));
    let run = debugger.env("LD_LIBRARY_PATH", toolkit::path("driver590")).run_merged();
    run.exits(1).shows("error gpu.none: ...\nfix: ...--device sim...");
}

#[test]
fn a_call_that_hangs_or_crashes_is_a_finding() {
    Findings::of(&mut mock("crash", "60"))
        .about(&["driver.crash"])
        .are(&["error driver.crash"])
        .mention("cuInit");
    let hang = Findings::of(&mut mock("hang", "3")).about(&["driver.hang"]);
    hang.mention("hangs in cuInit");
}

#[test]
fn the_status_of_cu_init_is_explained() {
    Findings::of(&mut mock("34", "60")).about(&["driver.library"]).mention("stub");
    Findings::of(&mut mock("803", "60")).about(&["driver.init"]).mention("does not match");
}

#[test]
fn the_driver_describes_the_gpus() {
    Findings::of(&mut mock("0", "60"))
        .about(&["gpu.supported", "gpu.display"])
        .are(&["error gpu.supported", "warning gpu.display"])
        .mention("CUDA_VISIBLE_DEVICES=GPU-a0a0a0a0-a0a0-a0a0-a0a0-a0a0a0a0a0a0");
    Findings::of(mock("0", "60").env("CUDA_VISIBLE_DEVICES", "0"))
        .about(&["gpu.supported"])
        .are(&[]);
}

#[test]
fn a_temporary_folder_that_cannot_be_written_blocks_debugging() {
    let findings = Findings::of(mock("0", "60").env("TMPDIR", "/no/such/folder"));
    findings.about(&["host.temporary"]).are(&["error host.temporary-folder"]);
}
