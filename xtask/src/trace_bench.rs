//! What tracing costs: recording a record, and reading ten million.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use cudbg_tests::{Program, Run, toolkit};

const RECORDS: u64 = 10_000_000;

/// The real recorder takes records from a CUPTI that only hands out a prepared buffer.
pub fn run(binary: &Path) -> Result<()> {
    let build = |more: &str| {
        Program::build(&format!("tests/fixtures/trace/flood.c -O2 -I{{cuda}}/include {more}"))
    };
    let (cupti, program) = (build("-shared -fPIC -o libflood.so"), build("-DPROGRAM"));
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("flood.trace");

    let mut tracer = Command::new(binary);
    tracer.args(["trace", "--device", "gpu", "--cupti-library"]).arg(&cupti).arg("-o").arg(&file);
    tracer.env("LD_LIBRARY_PATH", toolkit::find("driver590")?);
    let recorded =
        tracer.arg(&program).arg(RECORDS.to_string()).run().exits(0).shows("! incomplete");
    let bytes = file.metadata()?.len() as f64 / RECORDS as f64;
    println!("trace: {}, {bytes:.0} bytes a record (goal: under 200 ns)", recorded.stdout.trim());

    let mut report = Command::new(&program);
    report.arg("measure").arg(binary).args(["report", "--format", "csv"]).arg(&file);
    let every_kernel = format!("~ ^kernels,.*,{},", RECORDS / 2 / 8);
    let read = report.run().exits(0).shows(&every_kernel);
    println!("report of {RECORDS} records: {} (goal: under 5 s and 100 MiB)", read.stderr.trim());
    Ok(())
}
