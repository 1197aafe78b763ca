//! Polling for the next stop while stops come in quick succession.
//!
//! Waking a sleeping core takes longer than all else in a breakpoint hit, above all in a virtual
//! machine. Polling only wastes time where the program runs long or needs our core, so each miss
//! doubles the number of waits that go without it.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_micros(200);
const LONGEST_REST: u32 = 256;

#[derive(Default)]
pub struct Eagerness {
    rest: u32,
    rest_left: u32,
}

impl Eagerness {
    pub fn poll<T>(&mut self, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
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
