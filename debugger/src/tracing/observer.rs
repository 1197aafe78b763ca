//! Watches launches, copies and waits with host breakpoints, since CUPTI may refuse a debugger.

use std::collections::hash_map::Entry as Slot;
use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use cudbg_backend::host::{BreakpointId, Registers, Stop, ThreadId};
use cudbg_dwarf::demangle;
use cudbg_inject::trace_format::{Process, now};
use serde::Serialize;

use crate::session::{Module, Moment, Session, Verdict};
use crate::stack::{Frame, Thread};

const ENTRIES_KEPT: usize = 100_000;
const FRAMES_SEARCHED: usize = 24;

#[derive(Default)]
pub struct State {
    pub(super) on: bool,
    pub(super) entries: VecDeque<Entry>,
    /// How many older entries were let go.
    pub(super) forgotten: u64,
    pub(super) process: Process,
    /// By address, for both the calls and the places that they return to.
    hooks: HashMap<u64, BreakpointId>,
    /// Each thread's call in progress: its stack pointer on entry, and its entry's number.
    pending: HashMap<ThreadId, (u64, u64)>,
    /// The number of the entry for the stop that the program is at.
    stop: Option<u64>,
}

#[derive(Clone, Serialize)]
pub struct Entry {
    pub kind: Kind,
    pub call: &'static str,
    /// The kernel and its shape, or the size of a copy.
    pub detail: String,
    pub thread: u32,
    /// `function at file:line`
    pub site: String,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
    pub result: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Launch,
    Copy,
    Set,
    Wait,
    Stopped,
}

/// Which arguments of a call say what it does.
#[derive(Clone, Copy)]
enum Shape {
    Opaque,
    Bytes { argument: usize },
    RuntimeLaunch,
    DriverLaunch,
}

const THIRD: Shape = Shape::Bytes { argument: 2 };
const CALLS: &[(Kind, Shape, &[&str])] = &[
    (
        Kind::Launch,
        Shape::RuntimeLaunch,
        &["cudaLaunchKernel", "__cudaLaunchKernel", "cudaLaunchCooperativeKernel"],
    ),
    (Kind::Launch, Shape::DriverLaunch, &["cuLaunchKernel", "cuLaunchCooperativeKernel"]),
    (
        Kind::Launch,
        Shape::Opaque,
        &["cudaLaunchKernelExC", "cuLaunchKernelEx", "cudaGraphLaunch", "cuGraphLaunch"],
    ),
    (
        Kind::Copy,
        THIRD,
        &["cudaMemcpy", "cudaMemcpyAsync", "cudaMemcpyToSymbol", "cudaMemcpyFromSymbol"],
    ),
    (
        Kind::Copy,
        THIRD,
        &["cudaMemcpyToSymbolAsync", "cudaMemcpyFromSymbolAsync", "cuMemcpy", "cuMemcpyAsync"],
    ),
    (Kind::Copy, THIRD, &["cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "cuMemcpyDtoD_v2"]),
    (Kind::Copy, THIRD, &["cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "cuMemcpyDtoDAsync_v2"]),
    (Kind::Copy, Shape::Bytes { argument: 4 }, &["cudaMemcpyPeer", "cudaMemcpyPeerAsync"]),
    (
        Kind::Copy,
        Shape::Opaque,
        &["cudaMemcpy2D", "cudaMemcpy2DAsync", "cudaMemcpy3D", "cudaMemcpy3DAsync"],
    ),
    (Kind::Set, THIRD, &["cudaMemset", "cudaMemsetAsync", "cuMemsetD8_v2", "cuMemsetD8Async"]),
    (Kind::Set, Shape::Opaque, &["cuMemsetD32_v2", "cuMemsetD32Async"]),
    (
        Kind::Wait,
        Shape::Opaque,
        &["cudaDeviceSynchronize", "cudaStreamSynchronize", "cudaEventSynchronize"],
    ),
    (
        Kind::Wait,
        Shape::Opaque,
        &["cuCtxSynchronize", "cuCtxSynchronize_v2", "cuStreamSynchronize", "cuEventSynchronize"],
    ),
];

impl State {
    fn add(&mut self, entry: Entry) -> u64 {
        if self.entries.len() == ENTRIES_KEPT {
            self.entries.pop_front();
            self.forgotten += 1;
        }
        self.entries.push_back(entry);
        self.forgotten + self.entries.len() as u64 - 1
    }

    fn finish(&mut self, number: u64, result: Option<u32>) {
        let index = number.checked_sub(self.forgotten);
        if let Some(entry) = index.and_then(|index| self.entries.get_mut(index as usize)) {
            (entry.end_ns, entry.result) = (Some(now()), result);
        }
    }

    fn begin_stop(&mut self) {
        let (detail, site) = Default::default();
        let (kind, start_ns) = (Kind::Stopped, now());
        let entry =
            Entry { kind, call: "", detail, thread: 0, site, start_ns, end_ns: None, result: None };
        // Stepping would otherwise push the calls out of view.
        match self.entries.back_mut().filter(|last| last.kind == Kind::Stopped) {
            Some(last)
                if last.end_ns.is_some_and(|end| start_ns.saturating_sub(end) < 1_000_000) =>
            {
                last.end_ns = None;
                self.stop = Some(self.forgotten + self.entries.len() as u64 - 1);
            }
            _ => self.stop = Some(self.add(entry)),
        }
    }

    fn end_stop(&mut self) {
        if let Some(number) = self.stop.take() {
            self.finish(number, None);
        }
    }
}

pub fn observe(session: &mut Session, moment: &Moment) -> Result<()> {
    let state = &mut session.tracing;
    match moment {
        Moment::Started => *state = State { on: state.on, ..State::default() },
        _ if !state.on => {}
        Moment::Loaded(module) => hook_calls(session, module)?,
        Moment::Unloaded(module) => {
            state.hooks.retain(|&address, _| !module.image.contains_code(module.offset(address)));
        }
        Moment::Stopped(_) if session.process().is_ok() => session.tracing.begin_stop(),
        Moment::Resuming | Moment::Ended => session.tracing.end_stop(),
        _ => {}
    }
    Ok(())
}

pub fn switch_on(session: &mut Session) -> Result<()> {
    if !std::mem::replace(&mut session.tracing.on, true) && session.process().is_ok() {
        for module in session.host_modules().to_vec() {
            hook_calls(session, &module)?;
        }
    }
    Ok(())
}

pub fn switch_off(session: &mut Session) {
    let state = &mut session.tracing;
    state.on = false;
    state.end_stop();
    state.pending.clear();
    for id in std::mem::take(&mut state.hooks).into_values() {
        session.remove_hook(id);
    }
}

fn hook_calls(session: &mut Session, module: &Module) -> Result<()> {
    if module.object().is_none() {
        return Ok(());
    }
    if session.tracing.process.pid == 0 {
        let command = session.program().map(|program| program.name.clone()).unwrap_or_default();
        let simulated = session.settings.options.device.simulation_notice().is_some();
        let process =
            cudbg_inject::recorder::describe_process(session.process()?.pid(), command, simulated);
        session.tracing.process = Process { watched: false, ..process };
    }
    for &(kind, shape, names) in CALLS {
        for name in names {
            // The last two are for programs built with a default stream for each thread.
            for symbol in ["", "_ptsz", "_ptds"].map(|suffix| format!("{name}{suffix}")) {
                let Some(address) = module.symbol_address(&symbol) else { continue };
                let call = name.trim_start_matches('_').trim_end_matches("_v2");
                hook(session, address, move |session, stop| {
                    entered(session, stop, kind, shape, call)
                })?;
            }
        }
    }
    Ok(())
}

fn hook(
    session: &mut Session,
    address: u64,
    on_hit: impl Fn(&mut Session, &Stop) -> Result<()> + 'static,
) -> Result<()> {
    if !session.tracing.hooks.contains_key(&address) {
        let id = session.add_hook(address, None, move |session, stop| {
            on_hit(session, stop).map(|()| Verdict::Resume)
        })?;
        session.tracing.hooks.insert(address, id);
    }
    Ok(())
}

fn entered(
    session: &mut Session,
    stop: &Stop,
    kind: Kind,
    shape: Shape,
    call: &'static str,
) -> Result<()> {
    // The runtime goes on to call the driver, which is the same piece of work.
    if session.tracing.pending.contains_key(&stop.thread) {
        return Ok(());
    }
    let registers = session.process()?.registers(stop.thread)?;
    let return_address = session.process()?.memory().read_u64(registers.sp())?;
    let callers = session.backtrace(Thread::Host(stop.thread), FRAMES_SEARCHED)?;
    let callers: Vec<&Frame> =
        callers.iter().map(|frame| &**frame).filter(|frame| frame.machine.depth > 0).collect();
    let (detail, site) = (detail(session, shape, &registers, &callers), call_site(&callers));
    let thread = stop.thread;
    let entry =
        Entry { kind, call, detail, thread, site, start_ns: now(), end_ns: None, result: None };
    let number = session.tracing.add(entry);
    session.tracing.pending.insert(stop.thread, (registers.sp(), number));
    hook(session, return_address, returned)
}

fn returned(session: &mut Session, stop: &Stop) -> Result<()> {
    let registers = session.process()?.registers(stop.thread)?;
    if let Slot::Occupied(pending) = session.tracing.pending.entry(stop.thread)
        && pending.get().0 < registers.sp()
    {
        let (_, number) = pending.remove();
        session.tracing.finish(number, Some(registers.return_value() as u32));
    }
    Ok(())
}

/// Whether nvcc wrote this function, to stand for a kernel on the host.
fn is_launch_stub(frame: &Frame) -> bool {
    let machine = &frame.machine;
    let in_stub = |module: &Module| module.image.is_launch_stub(module.offset(machine.lookup_pc));
    frame.function_name().contains("__device_stub_")
        || machine.module.as_deref().is_some_and(in_stub)
}

/// The innermost caller that the user wrote, or failing that the nearest.
fn call_site(callers: &[&Frame]) -> String {
    let outside_stubs =
        callers.iter().rposition(|frame| is_launch_stub(frame)).map_or(0, |last| last + 1);
    let callers = &callers[outside_stubs..];
    let is_users = |frame: &&&Frame| {
        let file =
            frame.source.position.as_ref().and_then(|position| position.file.path.file_name());
        file.is_some_and(|name| name != "cuda_runtime.h" && name != "device_functions.h")
    };
    let Some(frame) = callers.iter().find(is_users).or(callers.first()) else { return "??".into() };
    match &frame.source.position {
        Some(position) => {
            format!("{} at {}:{}", frame.function_name(), position.file.name, position.line)
        }
        None => format!("{} at {:#x}", frame.function_name(), frame.machine.pc),
    }
}

fn detail(session: &Session, shape: Shape, registers: &Registers, callers: &[&Frame]) -> String {
    let argument = |index| registers.argument(index).unwrap_or(0);
    let (low, high) = (|index| argument(index) as u32, |index| (argument(index) >> 32) as u32);
    let launch = |name: String, [gx, gy, gz]: [u32; 3], [bx, by, bz]: [u32; 3]| {
        format!("{name}<<<({gx},{gy},{gz}),({bx},{by},{bz})>>>")
    };
    match shape {
        Shape::Opaque => String::new(),
        Shape::Bytes { argument: index } => format!("{} bytes", argument(index)),
        // A dim3 travels in two registers.
        Shape::RuntimeLaunch => {
            let name = kernel_name(session, argument(0), callers).unwrap_or_default();
            launch(name, [low(1), high(1), low(2)], [low(3), high(3), low(4)])
        }
        Shape::DriverLaunch => {
            let seventh =
                session.process().ok().and_then(|p| p.memory().read_u32(registers.sp() + 8).ok());
            launch(String::new(), [low(1), low(2), low(3)], [low(4), low(5), seventh.unwrap_or(0)])
        }
    }
}

/// The runtime is given the address of the kernel's host stub, or from CUDA 13 an opaque handle.
fn kernel_name(session: &Session, function: u64, callers: &[&Frame]) -> Option<String> {
    if let Some(module) = session.host_module_at(function)
        && module.image.contains_code(module.offset(function))
    {
        return Some(cudbg_dwarf::demangle_name(
            module.image.symbol_at(module.offset(function))?.name,
        ));
    }
    let stub =
        callers.iter().find_map(|frame| frame.function_name().split_once("__device_stub_"))?.1;
    let unmangled = demangle(stub) == stub;
    Some(if unmangled {
        stub.trim_start_matches('_').into()
    } else {
        cudbg_dwarf::demangle_name(stub)
    })
}
