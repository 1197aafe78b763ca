//! The C ABIs that cudbg-rs speaks and the libraries that it loads into other processes.

pub mod cupti_abi;
pub mod cupti_standin;
pub mod debugger_api;
pub mod images;
pub mod recorder;
pub mod sim_debug;
pub mod sim_wire;
pub mod standin;
pub mod trace_format;
