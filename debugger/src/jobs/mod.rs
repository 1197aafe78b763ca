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
pub fn hang_report(_: &mut Session) -> Result<crate::frontend::report::Done> {
    bail!("not built")
}
