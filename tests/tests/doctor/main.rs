//! `cudbg-rs doctor`. Each check fires on a tree with one thing wrong, and is quiet on a healthy one.

mod counters;
mod live;
mod machine;
mod program;
mod tree;
