//! Reads ELF files, fatbins, cubins and their debug info. Never touches a process.
//!
//! [`Image`] is one host ELF file or one cubin. All addresses are the file's own; the caller
//! adds the load bias. Debug info is indexed one unit at a time, on first use.

mod api;
mod error;
mod source;

pub use api::*;
pub use error::{Error, Result};
pub use source::{
    CodeLocation, Function, Line, LineError, Position, Scope, SourceFile, SourceFrame,
};
