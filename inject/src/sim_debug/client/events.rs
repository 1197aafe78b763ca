//! The event queue and the callback.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use super::caller::{Out, early_entry, entry, guarded, lock, require};
use super::link;
use crate::debugger_api::{Callback, Event, LAUNCH_EVENTS_OFF, Status, queue, status};
use crate::sim_debug::wire::Notice;
use crate::sim_wire::{receive, send};

/// The client's callback, and the first word of the record that it is given.
static CALLBACK: Mutex<Option<(Callback, u64)>> = Mutex::new(None);

thread_local!(static IS_LIBRARY_THREAD: Cell<bool> = const { Cell::new(false) });

pub fn in_callback() -> bool {
    IS_LIBRARY_THREAD.get()
}

#[derive(Default)]
pub struct Events(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Vec<u8>>,
    fetched: u64,
    device: Option<UnixStream>,
    closed: bool,
}

impl Events {
    /// Queues the device's events and calls the client back, until the connection ends.
    pub fn deliver(&self, device: UnixStream) -> io::Result<()> {
        IS_LIBRARY_THREAD.set(true);
        let mut notices = BufReader::new(device.try_clone()?);
        lock(&self.0).device = Some(device);
        while !lock(&self.0).closed {
            if let Notice::Event(event) = receive(&mut notices)? {
                lock(&self.0).waiting.push_back(event);
            }
            let callback = *lock(&CALLBACK);
            if let Some((callback, first_word)) = callback {
                let mut record = [first_word, 0];
                // SAFETY: the client registered this function to be called with such a record.
                unsafe { callback(record.as_mut_ptr().cast()) };
            }
        }
        Ok(())
    }

    pub fn close(&self) {
        let mut queue = lock(&self.0);
        queue.closed = true;
        if let Some(device) = queue.device.take() {
            // The device may have gone first.
            let _ = device.shutdown(Shutdown::Both);
        }
    }
}

pub extern "C" fn set_callback(callback: Callback, data: *mut c_void) -> Status {
    early_entry(|| {
        *lock(&CALLBACK) = Some((callback, data as u64));
        Ok(())
    })
}

pub extern "C" fn set_callback_575(callback: Callback) -> Status {
    set_callback(callback, std::ptr::null_mut())
}

pub unsafe extern "C" fn next_event(kind: u32, event: *mut Event) -> Status {
    guarded(|| {
        let link = link::current()?;
        // SAFETY: the header asks the caller for a writable event.
        let mut event = unsafe { Out::one(event) }?;
        require(kind == queue::SYNC || kind == queue::ASYNC, status::INVALID_ARGS)?;
        // Every event that the simulated device raises is synchronous.
        require(kind == queue::SYNC, status::NO_EVENT_AVAILABLE)?;
        let mut queue = lock(&link.events.0);
        event.take(&queue.waiting.pop_front().ok_or(status::NO_EVENT_AVAILABLE)?);
        queue.fetched += 1;
        Ok(())
    })
}

pub extern "C" fn acknowledge() -> Status {
    guarded(|| {
        let link = link::current()?;
        let queue = lock(&link.events.0);
        let sent = queue.device.as_ref().is_none_or(|device| send(device, &queue.fetched).is_ok());
        require(sent, status::COMMUNICATION_FAILURE)
    })
}

pub extern "C" fn set_launch_events(mode: u32) -> Status {
    entry(|| {
        require(mode <= LAUNCH_EVENTS_OFF, status::INVALID_ARGS)?;
        require(mode == LAUNCH_EVENTS_OFF, status::NOT_SUPPORTED)
    })
}
