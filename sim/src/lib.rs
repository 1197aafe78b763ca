//! The simulated CUDA device of cudbg-rs.

mod exec;
mod ptx;
mod sass;
