//! Keeping CUPTI from getting in the way of breakpoints.
//!
//! [`detect`] finds each copy of CUPTI in a process. A host breakpoint on each of its entry points
//! brings the call to the [`Arbiter`], which does with it what the [`policy`] says.

pub mod answers;
mod arbiter;
pub mod detect;
mod ledger;
pub mod policy;
mod relabel;

pub use arbiter::{Arbiter, Call, Entry, Mode, Settings};
pub use ledger::{Finding, Ledger, Outcome, Subscriber};
pub use relabel::Relabeller;
