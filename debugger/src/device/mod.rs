//! Placeholder.
#![allow(unused)]
use crate::session::*;
use anyhow::{Result, bail};
pub const COMMANDS: &[crate::command::Command] = &[];
#[derive(Default)]
pub struct State {}
pub fn observe(_: &mut Session, _: &Moment) -> Result<()> {
    Ok(())
}
use crate::frontend::report::*;
use cudbg_backend::gpu::*;
#[derive(serde::Serialize)]
pub struct Fault {
    pub lane: Option<LaneId>,
    pub level: usize,
}
impl Report for Fault {
    const KIND: &str = "fault";
    fn render(&self, out: &mut Text) {
        out.line("CUDA Exception");
    }
}
pub fn find_fault(_: &Session) -> Result<Option<Fault>> {
    bail!("not built")
}
pub fn trap(_: &Session, w: &Warp) -> Fault {
    Fault { lane: Some(w.leader()), level: 0 }
}
pub fn open_core(_: &mut Session, _: &std::path::Path) -> Result<Reply> {
    bail!("not built")
}
