//! Expressions that need only a thread's coordinates.

use anyhow::Result;
use cudbg_backend::gpu::{Dim3, LANES};

use super::{Found, Target};
use crate::values::value::{Storage, Value};
use crate::values::{Context, Expr, types};

#[derive(Clone, Copy, Default)]
pub struct Coordinates {
    pub thread: Dim3,
    pub block: Dim3,
    pub block_dim: Dim3,
    pub grid_dim: Dim3,
}

impl Coordinates {
    pub(super) fn value(&self, name: &str) -> Option<Value> {
        let Dim3 { x, y, z } = match name {
            "threadIdx" => self.thread,
            "blockIdx" => self.block,
            "blockDim" => self.block_dim,
            "gridDim" => self.grid_dim,
            "warpSize" => return Some(Value::of_integer(&types::INT, LANES)),
            _ => return None,
        };
        let bits = u128::from(x) | u128::from(y) << 32 | u128::from(z) << 64;
        Some(Value::new(types::DIM3.clone(), Storage::Inline(bits)))
    }
}

impl Target for Coordinates {
    fn find(&self, name: &str) -> Option<Found> {
        self.value(name).map(Found::Value)
    }
}

impl Expr {
    /// For an expression that [uses only coordinates](Self::uses_only_coordinates).
    pub fn evaluate_coordinates(&self, coordinates: &Coordinates) -> Result<bool> {
        Context::of(*coordinates).holds(self)
    }
}
