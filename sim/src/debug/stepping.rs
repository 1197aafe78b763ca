//! Moves chosen warps of a suspended device.
//!
//! Either call blocks for as long as the warps take, as on hardware. It takes many short turns at
//! the machine, and gives up when its debugger leaves.

use std::sync::Arc;

use cudbg_inject::debugger_api::status;
use cudbg_inject::sim_debug::wire::WarpAt;

use super::events::SessionId;
use super::{Outcome, require};
use crate::exec::{Program, Stop};
use crate::hub::{Hub, Pace};
use crate::machine::{Activity, Machine, Stride, WarpState, slots};

/// Takes turns until one says [`Activity::Idle`].
fn until_idle(
    hub: &Hub,
    session: SessionId,
    mut turn: impl FnMut(&mut Machine) -> Activity,
) -> Outcome {
    let mut pace = Pace::new();
    loop {
        match hub.with(|machine| machine.check_session(session).map(|()| turn(machine)))? {
            Activity::Idle => return Ok(()),
            activity => pace.after(activity),
        }
    }
}

/// Returns the warps that moved.
pub fn step(hub: &Hub, session: SessionId, at: WarpAt, mut steps: u32) -> Outcome<u64> {
    let block = hub.with(|machine| machine.warp(at).map(|(_, resident)| resident.warps))?;
    let mut moved = 1 << at.warp;
    let others: Vec<_> = slots(block & !moved).map(|warp| WarpAt { warp, ..at }).collect();
    let mut others = others.into_iter().cycle();
    until_idle(hub, session, |machine| match machine.move_warp(at, Stride::Step) {
        Some(Stop::Blocked) => others
            .next()
            .map_or(Activity::Polling, |other| machine.approach_barrier(other, &mut moved)),
        Some(Stop::Paused | Stop::Yielded) if steps > 1 => {
            steps -= 1;
            Activity::Working
        }
        _ => Activity::Idle,
    })?;
    Ok(moved)
}

pub fn run_to(hub: &Hub, session: SessionId, device: u32, sm: u32, warps: u64, pc: u64) -> Outcome {
    let program = hub.with(|machine| machine.prepare_run(device, sm, warps, pc))?;
    let mut underway = warps;
    let outcome = until_idle(hub, session, |machine| {
        let mut activity = Activity::Idle;
        for warp in slots(underway) {
            match machine.move_warp(WarpAt { device, sm, warp }, Stride::SLICE) {
                Some(Stop::Paused) => activity = Activity::Working,
                Some(Stop::Yielded) => activity = activity.max(Activity::Polling),
                // A barrier that none of these warps can open ends the call early.
                Some(Stop::Blocked) => {}
                Some(Stop::Fault(_)) => return Activity::Idle,
                _ => {
                    underway &= !(1 << warp);
                    activity = Activity::Working;
                }
            }
        }
        activity
    });
    hub.with(|machine| {
        if machine.code_at(device, pc).is_ok_and(|module| !module.breakpoints.contains(&pc)) {
            program.clear_breakpoint(pc);
            machine.unbreak_at(device, sm, warps, pc);
        }
    });
    outcome
}

impl Machine {
    /// Moves a warp one step towards the barrier that holds another. It passes over
    /// breakpoints, or the other's step might never complete.
    fn approach_barrier(&mut self, at: WarpAt, moved: &mut u64) -> Activity {
        let waited = self.warp(at).is_ok_and(|(warp, of)| of.block.warp(warp.index).at_barrier());
        let activity = match self.move_warp(at, Stride::Step) {
            None => return Activity::Polling,
            Some(Stop::Blocked) if waited => return Activity::Polling,
            Some(Stop::Fault(_) | Stop::BreakInstruction) => Activity::Idle,
            Some(_) => Activity::Working,
        };
        *moved |= 1 << at.warp;
        activity
    }

    /// Plants the temporary breakpoint, and lets the warps leave the place where they stand.
    fn prepare_run(&mut self, device: u32, sm: u32, warps: u64, pc: u64) -> Outcome<Arc<Program>> {
        let valid = self.sm(device, sm)?.mask(|_| true);
        require(warps != 0 && warps & !valid == 0, status::INVALID_WARP_MASK)?;
        let program = self.code_at(device, pc)?.program().cloned();
        let program = program.map_err(|_| status::INVALID_ADDRESS)?;
        let sm = self.sm(device, sm)?;
        let movable = slots(warps).filter_map(|slot| sm.warp(slot)).all(|(warp, resident)| {
            !resident.grid.rewritten && !matches!(warp.state, WarpState::Faulted(_))
        });
        require(movable && program.set_breakpoint(pc).is_ok(), status::WARP_RESUME_NOT_POSSIBLE)?;
        for slot in slots(warps) {
            if let Some((warp, _)) =
                sm.warp_mut(slot).filter(|(warp, _)| warp.state == WarpState::Broken)
            {
                warp.state = WarpState::Leaving;
            }
        }
        Ok(program)
    }

    /// The temporary breakpoint has gone, so the warps that it stopped are not at a breakpoint.
    fn unbreak_at(&mut self, device: u32, sm: u32, warps: u64, pc: u64) {
        let Ok(sm) = self.sm(device, sm) else { return };
        for slot in slots(warps) {
            let Some((warp, resident)) = sm.warp_mut(slot) else { continue };
            let view = resident.block.warp(warp.index);
            let arrived =
                slots(view.active_lanes().into()).any(|lane| view.pc(lane as usize) == pc);
            if arrived && warp.state == WarpState::Broken {
                warp.state = WarpState::Running;
            }
        }
    }
}
