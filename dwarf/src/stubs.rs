//! Recognising the host functions that nvcc generates in place of device code.
//!
//! A kernel's launch stub has the kernel's name and some of its lines, and a `__device__`
//! function leaves a host function that only calls `exit`. Neither is where a user means to stop.

use rustc_hash::FxHashSet;

use crate::names::{demangle, demangle_name};
use crate::{Image, SourceFrame};

const MARKER: &str = "__device_stub_";
/// The one variable of the function that stands in for a `__device__` function.
const PLACEHOLDER_VARIABLE: &str = "___";

/// The signatures of the kernels that the image can launch.
pub(crate) struct Stubs(FxHashSet<String>);

/// The kernel's mangled name inside `_Z21__device_stub__Z2ckPiPi`.
fn kernel_of(stub: &str) -> Option<&str> {
    let (before, after) = stub.split_once(MARKER)?;
    let digits = &before[before.trim_end_matches(|c: char| c.is_ascii_digit()).len()..];
    match digits.parse::<usize>() {
        Ok(length) => after.get(..length.checked_sub(MARKER.len())?),
        Err(_) => Some(after),
    }
}

impl Image {
    /// Whether `pc` is in host code that nvcc made to stand for a kernel or a device function.
    pub fn is_launch_stub(&self, pc: u64) -> bool {
        if self.is_device() || self.section(".nv_fatbin").is_none() {
            return false;
        }
        let stubs = self.0.stubs.get_or_init(|| {
            let kernels = self.symbols_containing(MARKER).filter_map(|stub| kernel_of(stub.name));
            // An `extern "C"` kernel has no parameters in its host symbol.
            Stubs(kernels.flat_map(|kernel| [demangle(kernel), demangle_name(kernel)]).collect())
        });
        let is_stub = |frame: &SourceFrame| {
            let named_as_stub = frame.function.as_ref().is_some_and(|function| {
                function.name.contains(MARKER) || stubs.0.contains(&function.signature)
            });
            named_as_stub || self.is_placeholder(frame, pc)
        };
        self.frames_at(pc).iter().any(is_stub)
    }

    fn is_placeholder(&self, frame: &SourceFrame, pc: u64) -> bool {
        frame.scope.is_some_and(|scope| self.local(scope, pc, PLACEHOLDER_VARIABLE).is_some())
    }
}
