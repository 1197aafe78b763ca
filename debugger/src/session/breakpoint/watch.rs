//! Hardware watchpoints on host memory.

use anyhow::{Context as _, Result, ensure};
use cudbg_backend::host::{self, BreakpointId, Process, WatchKind, WatchpointId};

use super::{Added, Breakpoint, Kind};
use crate::session::stop::Cause;
use crate::session::{Session, Verdict};
use crate::stack::{Registers, Thread};
use crate::values::{Context, Expr, Value};

/// Leaf functions keep variables this far below the stack pointer.
const RED_ZONE: u64 = 128;

pub struct Watch {
    pub kind: WatchKind,
    /// Found again in each run, since a global moves with its object.
    target: Option<Target>,
    armed: Option<WatchpointId>,
    /// Fires when the frame that holds the variable returns.
    pub(super) scope_hook: Option<BreakpointId>,
}

struct Watched {
    value: Value,
    address: u64,
    size: u64,
}

struct Target {
    place: Watched,
    bytes: Vec<u8>,
    text: String,
}

impl Watch {
    pub fn title(&self) -> &'static str {
        match self.kind {
            WatchKind::Write => "Hardware watchpoint",
            WatchKind::Access => "Hardware access (read/write) watchpoint",
        }
    }

    pub(super) fn forget_process(&mut self) {
        (self.target, self.armed) = (None, None);
    }

    pub(super) fn disarm(&mut self, process: &Process) {
        // It fails only when the process is gone, and the watchpoint with it.
        self.armed.take().inspect(|id| drop(process.remove_watchpoint(*id)));
    }

    fn arm(&mut self, session: &mut Session, expression: &str) -> Result<()> {
        let place = match self.target.take() {
            Some(target) => target.place,
            None => Watched::locate(session, expression)?,
        };
        let id = session.process()?.add_watchpoint(place.address, place.size, self.kind)?;
        self.armed = Some(id);
        self.target = Some(Target::read(session, place));
        Ok(())
    }
}

impl Watched {
    fn locate(session: &Session, expression: &str) -> Result<Self> {
        let value = Context::selected(session).evaluate(&Expr::parse(expression)?)?;
        let (_, address, size) = value.memory().with_context(|| format!("Cannot watch \"{expression}\": it is not in memory. Watch a variable, a member or \"*ADDRESS\"."))?;
        Ok(Self { value, address, size })
    }
}

impl Target {
    fn read(session: &Session, place: Watched) -> Self {
        let mut bytes = vec![0; place.size as usize];
        let text = match session
            .process()
            .and_then(|process| Ok(process.memory().read(place.address, &mut bytes)?))
        {
            Ok(()) => Context::new(session, None).text_of_bytes(&place.value, bytes.clone()),
            Err(_) => "<unreadable>".into(),
        };
        Self { place, bytes, text }
    }
}

impl Session {
    pub fn add_watchpoint(
        &mut self,
        expression: &str,
        kind: WatchKind,
        condition: Option<Expr>,
    ) -> Result<Added> {
        ensure!(
            self.focused_lane().is_none(),
            "The GPU has no watchpoints. Use \"break LOCATION if COND\", or switch to a host thread with \"thread 1\"."
        );
        let mut watch = Watch { kind, target: None, armed: None, scope_hook: None };
        let place = Watched::locate(self, expression)?;
        if self.run.is_some() {
            let address = place.address;
            watch.arm(self, expression)?;
            watch.scope_hook = self.hook_end_of_scope(address, self.breakpoints.last_number + 1)?;
        }
        let mut breakpoint = Breakpoint::new(Kind::Watch(Box::new(watch)), expression, None);
        breakpoint.condition = condition.map(Into::into);
        self.add_breakpoint(breakpoint)
    }

    fn hook_end_of_scope(&mut self, address: u64, number: u32) -> Result<Option<BreakpointId>> {
        let mut next = Some(self.top_frame(self.focus()?)?.machine.clone());
        while let Some(machine) = next {
            let (Registers::Host(frame), Some(cfa)) = (&machine.registers, machine.cfa()) else {
                break;
            };
            let lowest = frame.values.0[cudbg_dwarf::HostRegisters::SP]
                .unwrap_or(cfa)
                .saturating_sub(RED_ZONE);
            next = self.caller_of(&machine)?.map(Into::into);
            if let Some(caller) = next.as_ref().filter(|_| (lowest..cfa).contains(&address)) {
                let thread = frame.thread;
                let has_returned = Box::new(move |hit: &mut host::Hit| {
                    hit.thread == thread && hit.registers.sp() >= cfa
                });
                let hook = self.add_hook(caller.pc, Some(has_returned), move |session, _| {
                    session.delete_breakpoint(number)?;
                    Ok(Verdict::Stop(Cause::WatchpointScope { breakpoint: number }))
                });
                return hook.map(Some);
            }
        }
        Ok(None)
    }

    pub(super) fn arm_watchpoints(&mut self) {
        if self.host_modules().first().is_none_or(|module| module.object().is_none()) {
            return;
        }
        let mut all = std::mem::take(&mut self.breakpoints.all);
        for breakpoint in all.iter_mut().filter(|breakpoint| breakpoint.enabled) {
            if let Kind::Watch(watch) = &mut breakpoint.kind
                && watch.armed.is_none()
                && let Err(error) = watch.arm(self, &breakpoint.text)
            {
                self.warn(format_args!("Watchpoint {} is disabled: {error:#}", breakpoint.number));
                breakpoint.enabled = false;
            }
        }
        self.breakpoints.all = all;
    }

    pub(in crate::session) fn judge_watchpoints(
        &mut self,
        stop: &host::Stop,
    ) -> Result<Option<Cause>> {
        let mut cause = None;
        for index in 0..self.breakpoints.all.len() {
            let Kind::Watch(watch) = &mut self.breakpoints.all[index].kind else { continue };
            let fired = watch.armed.is_some_and(|id| stop.watchpoints.contains(&id));
            let Some(before) = watch.target.take_if(|_| fired) else { continue };
            let (kind, title) = (watch.kind, watch.title());
            let after = Target::read(self, before.place);
            let (old, new) =
                ((after.bytes != before.bytes).then_some(before.text), after.text.clone());
            let Breakpoint { kind: Kind::Watch(watch), number, text, .. } =
                &mut self.breakpoints.all[index]
            else {
                continue;
            };
            watch.target = Some(after);
            let (breakpoint, title) = (*number, format!("{title} {number}: {text}"));
            if (old.is_some() || kind == WatchKind::Access)
                && self.meets_condition(index, Thread::Host(stop.thread))?
                && self.count_hit(index)
            {
                self.note_stop_at(index);
                cause.get_or_insert(Cause::Watchpoint { breakpoint, title, old, new });
            }
        }
        Ok(cause)
    }
}
