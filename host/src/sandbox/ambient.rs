//! WASI's clocks and randomness, in a form that can be recorded and repeated.
//!
//! A runtime reads its clock thousands of times, and from functions that cannot wait,
//! so these inputs have a way of their own beside the calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::util::base64_bytes;
use crate::util::clock::since_epoch;

/// Of each clock. Later readings are not kept.
const MOST_READINGS: usize = 100_000;

#[derive(Clone, Copy)]
pub enum Clock {
    Wall,
    Monotonic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// Of a ChaCha12 generator.
    #[serde(with = "base64_bytes")]
    seed: [u8; 32],
    /// In nanoseconds. The first of each is from the start of the pass.
    wall: Vec<u64>,
    monotonic: Vec<u64>,
}

impl Readings {
    pub fn now(seed: [u8; 32]) -> Self {
        Self {
            seed,
            wall: vec![nanoseconds(since_epoch())],
            monotonic: vec![0],
        }
    }

    pub fn are_whole(&self) -> bool {
        self.wall.len().max(self.monotonic.len()) < MOST_READINGS
    }
}

/// Gives the readings that it has, and from the last of them goes on at the real pace.
/// So it both repeats and records.
#[derive(Clone)]
pub struct Ambient(Arc<Mutex<State>>);

struct State {
    readings: Readings,
    /// By clock: how many readings have been given, and when the last that is kept was.
    given: [(usize, Instant); 2],
}

impl Ambient {
    pub fn new(readings: Readings) -> Self {
        let given = [(1, Instant::now()); 2];
        Self(Arc::new(Mutex::new(State { readings, given })))
    }

    pub fn seed(&self) -> [u8; 32] {
        self.0.lock().readings.seed
    }

    pub fn readings(&self) -> Readings {
        self.0.lock().readings.clone()
    }

    pub fn read(&self, clock: Clock) -> u64 {
        let State { readings, given } = &mut *self.0.lock();
        let kept = match clock {
            Clock::Wall => &mut readings.wall,
            Clock::Monotonic => &mut readings.monotonic,
        };
        let ((count, at), now) = (&mut given[clock as usize], Instant::now());
        if *count >= kept.len() {
            let last = kept.last().copied().unwrap_or_default();
            let reading = last.saturating_add(nanoseconds(now - *at));
            if kept.len() >= MOST_READINGS {
                return reading;
            }
            kept.push(reading);
            *count = kept.len() - 1;
        }
        (*count, *at) = (*count + 1, now);
        kept[*count - 1]
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_gives_the_same_readings_and_then_goes_on_from_them() {
        let clocks = [Clock::Wall, Clock::Monotonic, Clock::Wall];
        let first = Ambient::new(Readings::now([7; 32]));
        let recorded = clocks.map(|clock| first.read(clock));
        let second = Ambient::new(first.readings());
        assert_eq!(clocks.map(|clock| second.read(clock)), recorded);
        assert!(second.read(Clock::Wall) >= recorded[2]);
    }
}
