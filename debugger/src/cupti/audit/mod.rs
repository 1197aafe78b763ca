//! Whether each breakpoint was in force when its kernel ran.
//!
//! The Debugger API gives no such signal. The evidence is what CUPTI was allowed to do, what the
//! breakpoint is bound to, and the launches that [`launches`] sees.

mod launches;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Result;
use cudbg_dwarf::{DebugLevel, SymbolKind, demangle_name};

use crate::session::breakpoint::{Breakpoint, Kind};
use crate::session::location::{REBUILD, Spec};
use crate::session::{Module, Session};

pub use verdict::conclude;

#[derive(Default)]
pub struct Audit {
    launches: launches::Launches,
    /// For each enabled breakpoint that is, or may come to be, in device code.
    watched: BTreeMap<u32, Evidence>,
    /// The linkage names of the kernels seen to be launched.
    launched: BTreeSet<String>,
    gpu_has_connected: bool,
}

#[derive(Default)]
struct Evidence {
    /// The kernels that can reach it, by linkage name. Empty while nothing is known to hold it.
    kernels: BTreeSet<String>,
    /// Whether the files have been searched for it since the last one with device code came.
    searched: bool,
    /// The kernels launched since it was set, and whether any others could not be named.
    launched: BTreeSet<String>,
    unnamed_launch: bool,
    /// Kernels may have run before it was set.
    set_late: bool,
    /// Why it may have been not in force.
    doubts: BTreeSet<String>,
}

fn is_audited(breakpoint: &Breakpoint) -> bool {
    breakpoint.enabled && matches!(breakpoint.kind, Kind::Break | Kind::Dprintf { .. })
}

/// Follows the user's breakpoints, and watches launches only while one may be in device code.
pub fn refresh(session: &mut Session) -> Result<()> {
    if session.process().is_err() {
        return Ok(());
    }
    let mut before = std::mem::take(&mut session.cupti.run.audit.watched);
    let mut watched = BTreeMap::new();
    let audit = &session.cupti.run.audit;
    for breakpoint in session.breakpoints.iter().filter(|breakpoint| is_audited(breakpoint)) {
        let known = before.remove(&breakpoint.number);
        let is_new = known.is_none();
        let mut evidence = known.unwrap_or_else(|| Evidence {
            set_late: audit.gpu_has_connected,
            ..Evidence::default()
        });
        let count = evidence.kernels.len();
        find_kernels(session, breakpoint, &mut evidence);
        if breakpoint.locations.is_empty() || !evidence.kernels.is_empty() {
            if is_new || evidence.kernels.len() != count {
                audit.launches.forget_seen();
            }
            watched.insert(breakpoint.number, evidence);
        }
    }
    let (armed, connected) = (!watched.is_empty(), session.live_gpu().is_ok());
    session.cupti.run.audit.watched = watched;
    session.cupti.run.audit.gpu_has_connected |= connected;
    launches::set_armed(session, armed)
}

fn find_kernels(session: &Session, breakpoint: &Breakpoint, evidence: &mut Evidence) {
    for location in &breakpoint.locations {
        evidence.kernels.extend(kernels_reaching(&location.module, location.place.address));
    }
    let Some(spec) =
        breakpoint.spec.as_ref().filter(|_| breakpoint.locations.is_empty() && !evidence.searched)
    else {
        return;
    };
    evidence.searched = true;
    for found in session.find(spec) {
        evidence.kernels.extend(kernels_reaching(&found.module, found.place.address));
    }
    // A kernel with no debug info still has its first line in its launch stub.
    for module in session.host_modules().iter().filter(|module| has_device_code(module)) {
        let stubs =
            spec.places_in(module).into_iter().filter(|place| spec.means_stub(module, place));
        let is_unlocated = evidence.kernels.is_empty();
        evidence.kernels.extend(
            stubs
                .filter(|_| is_unlocated)
                .filter_map(|place| launches::stub_name(session, module.address(place.address))),
        );
    }
}

fn has_device_code(module: &Module) -> bool {
    module.image.section(".nv_fatbin").is_some()
}

/// A kernel reaches its own code. Any kernel of the module may call a device function.
fn kernels_reaching(module: &Module, address: u64) -> Vec<String> {
    let is_kernel = |symbol: &cudbg_dwarf::Symbol| symbol.kind == SymbolKind::Kernel;
    if !module.image.is_device() {
        return Vec::new();
    }
    match module.image.symbol_at(address).filter(is_kernel) {
        Some(kernel) => vec![kernel.name.to_owned()],
        None => {
            module.image.symbols().filter(is_kernel).map(|kernel| kernel.name.to_owned()).collect()
        }
    }
}

pub fn object_loaded(session: &mut Session, module: &Rc<Module>) -> Result<()> {
    if has_device_code(module) {
        session.cupti.run.audit.watched.values_mut().for_each(|evidence| evidence.searched = false);
        refresh(session)?;
    }
    launches::arm_in(session, module)
}

/// A kernel that is loaded at its launch can be judged only now.
pub fn cubin_loaded(session: &mut Session) -> Result<()> {
    let audit = &session.cupti.run.audit;
    let launched = audit.watched.iter().flat_map(|(&number, evidence)| {
        evidence.launched.iter().map(move |kernel| (number, kernel.clone()))
    });
    for (number, kernel) in launched.collect::<Vec<_>>() {
        let cause = unbound_cause(session, number, &kernel);
        doubt(session, number, Some(&kernel), cause);
    }
    Ok(())
}

pub fn unloaded(session: &mut Session, module: &Module) {
    session.cupti.run.audit.launches.unloaded(module);
}

/// To be called when what CUPTI does to kernels may have changed.
pub fn look_again(session: &Session) {
    session.cupti.run.audit.launches.forget_seen();
}

/// `kernel` is `None` where it cannot be named.
fn launched(session: &mut Session, kernel: Option<String>) {
    let mut threats = session.cupti.run.threats();
    threats.extend(session.live_gpu().err().map(|error| error.to_string()));
    let audit = &mut session.cupti.run.audit;
    audit.launched.extend(kernel.clone());
    let mut concerned = Vec::new();
    for (&number, evidence) in &mut audit.watched {
        evidence.launched.extend(kernel.clone());
        evidence.unnamed_launch |= kernel.is_none();
        concerned.push((
            number,
            kernel.as_ref().is_none_or(|kernel| evidence.kernels.contains(kernel))
                && !evidence.kernels.is_empty(),
        ));
    }
    for (number, may_reach) in concerned {
        let unbound = kernel.as_ref().and_then(|kernel| unbound_cause(session, number, kernel));
        let causes = threats.iter().filter(|_| may_reach).cloned().chain(unbound);
        doubt(session, number, kernel.as_deref(), causes);
    }
}

/// Why the breakpoint has no location in the loaded code of a kernel that should hold one.
fn unbound_cause(session: &Session, number: u32, kernel: &str) -> Option<String> {
    let (breakpoint, evidence) =
        (session.breakpoints.get(number).ok()?, session.cupti.run.audit.watched.get(&number)?);
    let is_loaded = |module: &&Rc<Module>| {
        module.image.symbol(kernel).is_some_and(|symbol| module.image.contains_code(symbol.address))
    };
    let module =
        session.device_modules().iter().find(is_loaded).filter(|module| !module.is_system())?;
    let mut locations = breakpoint
        .locations
        .iter()
        .filter(|location| Rc::ptr_eq(&location.module, module))
        .peekable();
    let is_bound = locations.peek().is_some();
    let has_no_lines = module.image.debug_level() == DebugLevel::None
        && matches!(breakpoint.spec, Some(Spec::Line { .. }));
    if locations.any(|location| location.enabled) {
        None
    } else if has_no_lines
        && (evidence.kernels.contains(kernel)
            || !breakpoint.ever_bound && evidence.kernels.is_empty())
    {
        Some(format!("The kernel has no debug info. {REBUILD}"))
    } else if is_bound && evidence.kernels.contains(kernel) {
        Some("Its location there is switched off.".to_owned())
    } else {
        // A device function is loaded with the kernels that call it, so its absence says nothing.
        let is_in_kernel = evidence.kernels.len() == 1
            && module.image.symbols().filter(|s| s.kind == SymbolKind::Kernel).count() > 1;
        (is_in_kernel && evidence.kernels.contains(kernel))
            .then(|| "No location was bound in the code that the driver loaded.".to_owned())
    }
}

/// Says each cause once for a breakpoint.
fn doubt(
    session: &mut Session,
    number: u32,
    kernel: Option<&str>,
    causes: impl IntoIterator<Item = String>,
) {
    for cause in causes {
        if session
            .cupti
            .run
            .audit
            .watched
            .get_mut(&number)
            .is_some_and(|evidence| evidence.doubts.insert(cause.clone()))
        {
            session.emit(verdict::Doubt {
                breakpoint: number,
                kernel: kernel.map(demangle_name),
                cause,
            });
        }
    }
}
