//! The library that `cudbg-rs trace` loads into the program, and what the two tell each other.
//!
//! The driver starts it from `cuInit`, or NVTX from its first call. It turns CUPTI's activity
//! buffers into chunks of the trace file as they come, and never subscribes to CUPTI.

#[cfg(image = "recorder")]
mod buffers;
#[cfg(image = "recorder")]
mod convert;
#[cfg(image = "recorder")]
mod cupti;
#[cfg(image = "recorder")]
mod exports;
#[cfg(image = "recorder")]
mod loader;
#[cfg(image = "recorder")]
mod output;
#[cfg(image = "recorder")]
mod recording;
mod setup;

#[cfg(image = "recorder")]
use convert::{Strings, convert};
pub use setup::{Roster, RosterEntry, describe_process, rank, rank_in, variable, with_suffix};
