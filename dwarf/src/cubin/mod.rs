//! What only cubins have: placement, register maps, call frames, PTX text and kernel attributes.

mod attributes;
mod frames;
mod ptx;
mod register_map;
mod relocate;

use std::sync::OnceLock;

pub use attributes::KernelInfo;
pub use frames::{DeviceFrameRule, Saved};
pub use ptx::{PtxRow, PtxUnit};
pub use register_map::{RegisterEntry, Slot};
pub use relocate::relocate_cubin;

/// Tables that are read once, on first use.
#[derive(Default)]
pub(crate) struct DeviceTables {
    frames: OnceLock<Vec<frames::Description>>,
    registers: OnceLock<register_map::RegisterMaps>,
}
