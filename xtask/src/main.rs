//! Toolkit set-up, demo, tests, benchmarks and the GPU kit.

fn main() {}
