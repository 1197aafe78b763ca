//! A GPU, through the CUDA Debugger API.

mod error;
mod exception;
mod presence;
mod state;
mod view;

pub use error::{ApiError, Error, Result};
pub use exception::Exception;
pub use presence::machine_has_gpu;
pub use state::*;
pub use view::{GpuView, Read, Space};
