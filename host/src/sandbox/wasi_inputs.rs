//! WASI's clocks and randomness, in a form that can be recorded and replayed.
//!
//! A language runtime reads its clock thousands of times, and from functions that cannot wait, so
//! these inputs are recorded apart from the host calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chacha20::ChaCha12Rng;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use crate::util::base64_bytes;
use crate::util::clock::since_epoch;

/// The most readings that are stored for each clock.
const MAX_READINGS: usize = 100_000;

#[derive(Clone, Copy)]
enum Clock {
    Wall,
    Monotonic,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WasiReadings {
    /// The seed of a ChaCha12 generator.
    #[serde(with = "base64_bytes")]
    seed: [u8; 32],
    /// The readings of each clock in nanoseconds. The first is from the start of the pass.
    wall: Vec<u64>,
    monotonic: Vec<u64>,
}

impl WasiReadings {
    pub fn now(seed: [u8; 32]) -> Self {
        Self {
            seed,
            wall: vec![nanoseconds(since_epoch())],
            monotonic: vec![0],
        }
    }

    pub fn are_complete(&self) -> bool {
        self.wall.len().max(self.monotonic.len()) < MAX_READINGS
    }
}

/// Returns its stored readings first, and then continues from the last one in real time and stores
/// the new ones. The same type therefore serves to record and to replay.
#[derive(Clone)]
pub struct WasiInputs(Arc<Mutex<State>>);

struct State {
    readings: WasiReadings,
    /// The position in the readings of each [`Clock`].
    cursors: [Cursor; 2],
}

#[derive(Clone, Copy)]
struct Cursor {
    /// The index of the next reading to return.
    next: usize,
    /// When the last stored reading was returned.
    last_read: Instant,
}

impl WasiInputs {
    pub fn new(readings: WasiReadings) -> Self {
        let last_read = Instant::now();
        let cursors = [Cursor { next: 1, last_read }; 2];
        Self(Arc::new(Mutex::new(State { readings, cursors })))
    }

    /// Replaces WASI's own clocks and randomness.
    pub(super) fn install(self, wasi: &mut WasiCtxBuilder) {
        // The algorithm is named, because a seed must give the same bytes in every release.
        let mut random = ChaCha12Rng::from_seed(self.0.lock().readings.seed);
        wasi.insecure_random_seed(random.random())
            .insecure_random(ChaCha12Rng::from_rng(&mut random))
            .secure_random(random)
            .wall_clock(self.clone())
            .monotonic_clock(self);
    }

    pub fn readings(&self) -> WasiReadings {
        self.0.lock().readings.clone()
    }

    fn read(&self, clock: Clock) -> u64 {
        let State { readings, cursors } = &mut *self.0.lock();
        let stored = match clock {
            Clock::Wall => &mut readings.wall,
            Clock::Monotonic => &mut readings.monotonic,
        };
        let cursor = &mut cursors[clock as usize];
        let now = Instant::now();
        if cursor.next >= stored.len() {
            let last = stored.last().copied().unwrap_or_default();
            let reading = last.saturating_add(nanoseconds(now - cursor.last_read));
            if stored.len() >= MAX_READINGS {
                return reading;
            }
            stored.push(reading);
            cursor.next = stored.len() - 1;
        }
        cursor.next += 1;
        cursor.last_read = now;
        stored[cursor.next - 1]
    }
}

impl HostWallClock for WasiInputs {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.read(Clock::Wall))
    }
}

impl HostMonotonicClock for WasiInputs {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.read(Clock::Monotonic)
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_returns_the_recorded_readings_and_then_continues_from_the_last() {
        let clocks = [Clock::Wall, Clock::Monotonic, Clock::Wall];
        let first = WasiInputs::new(WasiReadings::now([7; 32]));
        let recorded = clocks.map(|clock| first.read(clock));
        let second = WasiInputs::new(first.readings());
        assert_eq!(clocks.map(|clock| second.read(clock)), recorded);
        assert!(second.read(Clock::Wall) >= recorded[2]);
    }
}
