//! Polling for the next stop while stops come in quick succession.
//!
//! Waking a sleeping core takes longer than all else in a breakpoint hit, above all in a virtual
//! machine. Polling only wastes time where the program runs long, so each miss doubles the number
//! of waits that go without it. On a busy machine no core sleeps, and it is left off.

use std::time::{Duration, Instant};

use crate::host::proc;

const PATIENCE: Duration = Duration::from_micros(200);
const LONGEST_REST: u32 = 256;
const WAITS_BETWEEN_LOAD_CHECKS: u32 = 128;

#[derive(Default)]
pub struct Eagerness {
    rest: u32,
    rest_left: u32,
    waits: u32,
}

impl Eagerness {
    pub fn poll<T>(&mut self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
        self.waits = (self.waits + 1) % WAITS_BETWEEN_LOAD_CHECKS;
        if self.waits == 0 && proc::cores_are_short() {
            self.rest_left = self.rest_left.max(WAITS_BETWEEN_LOAD_CHECKS);
        }
        if self.rest_left > 0 {
            self.rest_left -= 1;
            return None;
        }
        // What is there at once, as when the program ran on our core, says nothing for polling.
        if let Some(found) = attempt() {
            return Some(found);
        }
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(found) = attempt() {
                self.rest /= 2;
                return Some(found);
            }
        }
        self.rest_left = self.rest;
        self.rest = LONGEST_REST.min(self.rest * 2 + 1);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polling_that_finds_nothing_becomes_rare() {
        let mut eagerness = Eagerness::default();
        let polls = |_: &u32| {
            let mut polled = false;
            eagerness.poll(|| {
                polled = true;
                None::<()>
            });
            polled
        };
        assert!((1..20).contains(&(0..1000).filter(polls).count()));
    }
}
