//! Runs PTX in warps of 32 lanes.
//!
//! A [`Program`] is one loaded module. A [`Launch`] of one of its kernels is run as [`Block`]s,
//! one warp at a time, against a [`Device`] that supplies global memory and services.

mod interface;

pub use interface::*;
