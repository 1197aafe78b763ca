//! Placeholder.
#![allow(unused)]
use crate::session::*;
use anyhow::{Result, bail};
pub const COMMANDS: &[crate::command::Command] = &[];
#[derive(Default)]
pub struct State {}
