//! What a session remembers about values: history, convenience variables and settings.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use anyhow::{Context, Result};

use super::commands::{Displays, Examined};
use super::render::Settings;
use super::target::Bindings;
use super::types;
use super::value::Value;

#[derive(Default)]
pub struct State {
    history: RefCell<Vec<Value>>,
    variables: RefCell<HashMap<String, Value>>,
    pub(super) settings: Settings,
    pub(super) bindings: Bindings,
    pub(super) displays: Displays,
    pub(super) examined: Cell<Examined>,
}

impl State {
    /// Returns the value's number.
    pub(super) fn record(&self, value: Value) -> usize {
        let mut history = self.history.borrow_mut();
        history.push(value);
        history.len()
    }

    /// For `$`, `$$`, `$$N` and `$N`, given what follows the first `$`.
    pub(super) fn history(&self, name: &str) -> Option<Result<Value>> {
        let history = self.history.borrow();
        let back: usize = match name.strip_prefix('$') {
            Some("") => 1,
            Some(digits) => digits.parse().ok()?,
            None if name.is_empty() || name == "0" => 0,
            None => {
                let value = history.get(name.parse::<usize>().ok()?.wrapping_sub(1)).cloned();
                return Some(
                    value.with_context(|| format!("History has not yet reached ${name}.")),
                );
            }
        };
        let value = history.iter().rev().nth(back).cloned();
        let value = value.or_else(|| (back == 0).then(Value::void));
        Some(value.with_context(|| format!("History does not go back to $${back}.")))
    }

    pub(super) fn convenience(&self, name: &str) -> Value {
        self.variables.borrow().get(name).cloned().unwrap_or_else(Value::void)
    }

    pub(super) fn set_variable(&self, name: &str, value: Value) {
        self.variables.borrow_mut().insert(name.to_owned(), value);
    }

    pub fn set_convenience(&self, name: &str, value: i64) {
        let ty = if i32::try_from(value).is_ok() { &types::INT } else { &types::LONG };
        self.set_variable(name, Value::of_integer(ty, value));
    }

    /// Where a bare `x` goes on from.
    pub fn set_last_address(&self, address: u64) {
        self.examined.set(self.examined.get().moved_to(address));
        self.set_variable("_", Value::of_integer(&types::VOID_POINTER, address));
    }
}
