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
pub fn expand_name(p: &std::path::Path, _: u32) -> Result<std::path::PathBuf> {
    bail!("not built")
}
