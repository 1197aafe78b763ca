//! A CUDA debugger that works beside profilers.

fn main() {}
