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
#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Mode {
    #[default]
    Auto,
}
