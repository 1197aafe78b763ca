//! The simulated CUDA device of cudbg-rs.
