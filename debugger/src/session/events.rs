//! The one channel on which everything reaches the session.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, Sender, select, unbounded};
use cudbg_backend::gpu::GpuEvent;
use cudbg_backend::host::{self, HostEvent};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{ExitRequest, Session};

/// How long a session that was told to end may take before its program is released for it.
const GRACE: Duration = Duration::from_secs(15);
pub const TIMED_OUT: u8 = 124;

type Task = Box<dyn FnOnce(&mut Session) + Send>;

pub(super) enum Event {
    /// With the number of the run or GPU link that sent it, as an earlier one's can arrive late.
    Host(u64, HostEvent),
    Gpu(u64, GpuEvent),
    Task(Task),
    /// Says only that the interrupt flag may have been set.
    Wake,
}

/// Lets other threads reach the session.
#[derive(Clone)]
pub struct Remote {
    sender: Sender<Event>,
    pub(super) interrupted: Arc<AtomicBool>,
    /// The exit code of a session that must end, or 0.
    ending: Arc<AtomicU8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    CtrlC,
    TimeLimit,
    Terminated,
}

impl Remote {
    /// Does what Ctrl-C does: stops the program, or abandons the running command.
    pub fn interrupt(&self) {
        self.interrupted.store(true, SeqCst);
        self.send(Event::Wake);
    }

    /// Interrupts the session after `limit`, with [`Interruption::TimeLimit`].
    pub fn limit_time(&self, limit: Duration) {
        let remote = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(limit);
            remote.end(TIMED_OUT);
        });
    }

    fn end(&self, code: u8) -> ! {
        self.ending.store(code, SeqCst);
        self.interrupt();
        std::thread::sleep(GRACE);
        host::release_all();
        std::process::exit(code.into())
    }

    pub(super) fn send(&self, event: Event) {
        // Only a session that has ended no longer listens.
        let _ = self.sender.send(event);
    }
}

pub(super) struct Events {
    pub remote: Remote,
    receiver: Receiver<Event>,
    /// Received, but passed over by `take`.
    held: VecDeque<Event>,
    timers: Vec<(Instant, Task)>,
    sources: u64,
}

impl Events {
    pub fn new() -> Result<Self> {
        let (sender, receiver) = unbounded();
        let remote = Remote { sender, interrupted: Arc::default(), ending: Arc::default() };
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
        let listener = remote.clone();
        std::thread::spawn(move || {
            for signal in &mut signals {
                match signal {
                    SIGINT => listener.interrupt(),
                    _ => listener.end(128 + signal as u8),
                }
            }
        });
        Ok(Self { remote, receiver, held: VecDeque::new(), timers: Vec::new(), sources: 0 })
    }

    /// A number for a new run or GPU link to mark its events with.
    pub fn new_source(&mut self) -> u64 {
        self.sources += 1;
        self.sources
    }

    pub fn next(&mut self) -> Event {
        self.next_or(&crossbeam_channel::never::<()>()).unwrap_or(Event::Wake)
    }

    pub fn next_within(&mut self, limit: Duration) -> Option<Event> {
        self.next_or(&crossbeam_channel::after(limit)).ok()
    }

    /// Takes the first event that `wanted` accepts within `limit`. The others keep their order.
    pub fn take<T>(&mut self, limit: Duration, wanted: impl Fn(&Event) -> Option<T>) -> Option<T> {
        let deadline = Instant::now() + limit;
        for index in 0.. {
            if index == self.held.len() {
                self.held.push_back(self.receiver.recv_deadline(deadline).ok()?);
            }
            if let Some(found) = wanted(&self.held[index]) {
                self.held.remove(index);
                return Some(found);
            }
        }
        None
    }

    /// The next event, or else what came from `other`: `None` if it has closed.
    fn next_or<T>(&mut self, other: &Receiver<T>) -> Result<Event, Option<T>> {
        if let Some(event) = self.held.pop_front() {
            return Ok(event);
        }
        let first = (0..self.timers.len()).min_by_key(|&index| self.timers[index].0);
        let due = first.map_or_else(crossbeam_channel::never, |index| {
            crossbeam_channel::at(self.timers[index].0)
        });
        select! {
            recv(self.receiver) -> event => Ok(event.unwrap_or(Event::Wake)),
            recv(other) -> message => Err(message.ok()),
            recv(due) -> _ => Ok(first.map_or(Event::Wake, |index| Event::Task(self.timers.swap_remove(index).1))),
        }
    }
}

impl Session {
    pub fn remote(&self) -> Remote {
        self.events.remote.clone()
    }

    /// Runs `task` after `delay`, whether or not the program is running then.
    pub fn after(&mut self, delay: Duration, task: impl FnOnce(&mut Session) + Send + 'static) {
        self.events.timers.push((Instant::now() + delay, Box::new(task)));
    }

    /// Why the session should stop what it is doing, if it should.
    pub fn interruption(&self) -> Option<Interruption> {
        let remote = &self.events.remote;
        match remote.ending.load(SeqCst) {
            0 => remote.interrupted.load(SeqCst).then_some(Interruption::CtrlC),
            TIMED_OUT => Some(Interruption::TimeLimit),
            _ => Some(Interruption::Terminated),
        }
    }

    /// For loops that can be long: fails once after Ctrl-C.
    pub fn check_interrupt(&self) -> Result<()> {
        if self.clear_interrupt() {
            bail!("Quit");
        }
        Ok(())
    }

    /// Returns whether there was an interrupt.
    pub fn clear_interrupt(&self) -> bool {
        self.events.remote.interrupted.swap(false, SeqCst)
    }

    /// Whether no further command should run. A signal or time limit becomes an exit request here.
    pub fn is_over(&mut self) -> bool {
        match self.events.remote.ending.load(SeqCst) {
            0 => {}
            code => self.exit_request = Some(ExitRequest { code: Some(code) }),
        }
        self.exit_request.is_some()
    }

    /// Serves events, with the program stopped, until a message comes from a front end's thread.
    /// `None` if that thread has gone or the session must end.
    pub fn serve_until<T>(&mut self, messages: &Receiver<T>) -> Option<T> {
        while !self.is_over() {
            match self.events.next_or(messages) {
                Ok(event) => self.serve_while_stopped(event),
                Err(message) => return message,
            }
        }
        None
    }
}
