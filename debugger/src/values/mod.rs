//! Placeholder.
#![allow(unused)]
use crate::session::*;
use anyhow::{Result, bail};
pub const COMMANDS: &[crate::command::Command] = &[];
#[derive(Default)]
pub struct State {}
use crate::stack::Frame;
use cudbg_backend::gpu::{Dim3, LaneId, Space};
use std::rc::Rc;
impl State {
    pub fn set_convenience(&self, _: &str, _: i64) {}
    pub fn set_last_address(&self, _: u64) {}
}
pub struct Expr;
pub struct Value;
pub struct Printf;
pub struct Context;
pub struct Coordinates {
    pub thread: Dim3,
    pub block: Dim3,
    pub block_dim: Dim3,
    pub grid_dim: Dim3,
}
#[derive(serde::Serialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
}
impl Expr {
    pub fn parse(_: &str) -> Result<Self> {
        bail!("not built")
    }
    pub fn text(&self) -> &str {
        ""
    }
    pub fn uses_only_coordinates(&self) -> bool {
        false
    }
    pub fn evaluate_coordinates(&self, _: &Coordinates) -> Result<bool> {
        bail!("not built")
    }
}
impl Printf {
    pub fn parse(_: &str) -> Result<Self> {
        bail!("not built")
    }
    pub fn format(&self, _: &Context) -> Result<String> {
        bail!("not built")
    }
}
impl Value {
    pub fn memory(&self) -> Option<(Space, u64, u64)> {
        None
    }
}
impl Context {
    pub fn new(_: &Session, _: Option<&Frame>) -> Self {
        Self
    }
    pub fn selected(_: &Session) -> Self {
        Self
    }
    pub fn evaluate(&self, _: &Expr) -> Result<Value> {
        bail!("not built")
    }
    pub fn holds(&self, _: &Expr) -> Result<bool> {
        bail!("not built")
    }
    pub fn text_of_bytes(&self, _: &Value, _: Vec<u8>) -> String {
        String::new()
    }
}
pub fn check_names(_: &Session, _: &Expr, _: &Rc<Module>, _: u64) -> Result<()> {
    Ok(())
}
pub fn frame_arguments(_: &Session, _: &Frame) -> Vec<Variable> {
    vec![]
}
pub fn frame_locals(_: &Session, _: &Frame) -> Vec<Variable> {
    vec![]
}
pub fn holds_in_selected_frame(_: &Session, _: &str) -> Result<bool> {
    bail!("not built")
}
pub fn integer_in_selected_frame(_: &Session, t: &str) -> Result<i64> {
    Ok(t.parse()?)
}
pub fn address_in_selected_frame(_: &Session, _: &str) -> Result<u64> {
    bail!("not built")
}
pub fn show_displays(_: &Session) {}
pub fn return_value(_: &Session, _: &Frame) -> Option<String> {
    None
}
pub fn host_condition(
    _: &Session,
    _: &Expr,
    _: &Rc<Module>,
    _: u64,
) -> Option<cudbg_backend::host::Filter> {
    None
}
pub fn prefetch_for(_: &Session, _: &Expr, _: &[LaneId]) {}
