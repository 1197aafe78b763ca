//! Reads cudbg-rs traces: reports and exports.
