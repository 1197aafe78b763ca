//! Recognising CUPTI, and the tools that bring it or its like, in files and in the environment.

use std::ffi::OsString;

use cudbg_dwarf::Image;

/// How a host file holds CUPTI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holding {
    /// It is one of CUPTI's own shared libraries.
    Library,
    Static,
    /// Only its error strings are left, so its calls cannot be found.
    Stripped,
}

const TELLTALE: &[u8] = b"CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";

/// Whether this is the library that the simulated device sends another copy's calls to.
pub fn is_stand_in(image: &Image) -> bool {
    image.soname() == Some("libcupti-simulated.so")
}

pub fn holding(image: &Image) -> Option<Holding> {
    let marks = ["cuptiSubscribe", "cuptiActivityEnable", "cuptiCheckpointSave"];
    let is_library = |name: &str| name.starts_with("libcupti") || name.starts_with("libcheckpoint");
    if is_stand_in(image) || image.soname().is_some_and(|name| name.starts_with("libcudbg-")) {
        None
    } else if entry_points(image).any(|(name, _)| marks.contains(&name)) {
        Some(if image.soname().is_some_and(is_library) {
            Holding::Library
        } else {
            Holding::Static
        })
    } else {
        hides_cupti(image).then_some(Holding::Stripped)
    }
}

fn hides_cupti(image: &Image) -> bool {
    let Some(strings) = image.section(".rodata").filter(|_| image.is_stripped()) else {
        return false;
    };
    let strings = image.section_data(strings);
    // SAFETY: both slices are valid for their lengths.
    let found = unsafe {
        libc::memmem(
            strings.as_ptr().cast(),
            strings.len(),
            TELLTALE.as_ptr().cast(),
            TELLTALE.len(),
        )
    };
    !found.is_null()
        && image.soname() != Some("libcuda.so.1")
        && !image.imports().any(|name| name.starts_with("cupti"))
}

/// The name and address of each function that is named like one of CUPTI's.
pub fn entry_points(image: &Image) -> impl Iterator<Item = (&str, u64)> {
    let named = |prefix: &'static str| {
        image.symbols_containing(prefix).filter(move |symbol| {
            symbol.is_code() && symbol.name.starts_with(prefix) && !symbol.name.contains('.')
        })
    };
    named("cupti")
        .chain(named("InitializeInjectionNvtx"))
        .map(|symbol| (symbol.name, symbol.address))
}

/// CUPTI's major version, which a shared library has in its name.
pub fn version(image: &Image) -> Option<&str> {
    image.soname()?.strip_prefix("libcupti.so.")
}

/// One of NVIDIA's tools, which the program can be launched under.
#[derive(Debug, PartialEq, Eq)]
pub struct Tool {
    pub name: &'static str,
    /// Whether it works through CUPTI, where its calls can be arbitrated.
    pub uses_cupti: bool,
    variable: &'static str,
    library: &'static str,
}

static TOOLS: [Tool; 3] = [
    Tool {
        name: "Nsight Systems",
        uses_cupti: true,
        variable: "NSYS_PROFILING_SESSION_ID",
        library: "libToolsInjection64.so",
    },
    Tool {
        name: "Nsight Compute (ncu)",
        uses_cupti: false,
        variable: "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
        library: "libcuda-injection.so",
    },
    Tool {
        name: "compute-sanitizer",
        uses_cupti: false,
        variable: "NV_SANITIZER_INJECTION_",
        library: "libsanitizer-collection.so",
    },
];

pub fn tools_in(environment: &[(OsString, OsString)]) -> impl Iterator<Item = &'static Tool> {
    TOOLS.iter().filter(|tool| {
        environment.iter().any(|(name, _)| name.to_string_lossy().starts_with(tool.variable))
    })
}

pub fn tool_of(image: &Image) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| image.path().is_some_and(|path| path.ends_with(tool.library)))
}
