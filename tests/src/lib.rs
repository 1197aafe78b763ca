//! Whole sessions against the built binary.
