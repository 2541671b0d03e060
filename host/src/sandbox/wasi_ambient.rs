//! Puts an [`Ambient`] in the place of WASI's own clocks and randomness.

use std::time::Duration;

use chacha20::ChaCha12Rng;
use rand::{RngExt, SeedableRng};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtxBuilder};

use super::ambient::{Ambient, Clock};

pub fn install(ambient: Ambient, wasi: &mut WasiCtxBuilder) {
    // Named, because what a seed gives must stay the same in every release.
    let mut random = ChaCha12Rng::from_seed(ambient.seed());
    wasi.insecure_random_seed(random.random())
        .insecure_random(ChaCha12Rng::from_rng(&mut random))
        .secure_random(random)
        .wall_clock(ambient.clone())
        .monotonic_clock(ambient);
}

impl HostWallClock for Ambient {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(self.read(Clock::Wall))
    }
}

impl HostMonotonicClock for Ambient {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        self.read(Clock::Monotonic)
    }
}
