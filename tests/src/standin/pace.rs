//! Holding back or slowing down the steps of a stand-in.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;

use super::driver::{Driver, Stopped};

/// Controls when a stand-in takes its steps. By default every step happens at once. Tests hold steps; the demo delays them.
pub struct Pace<Step> {
    driver: Arc<Driver>,
    state: Mutex<State<Step>>,
}

struct State<Step> {
    holds: Vec<(Step, Weak<()>)>,
    delays: HashMap<Step, Duration>,
    due_by_step_and_uid: HashMap<(Step, String), Instant>,
}

/// Keeps a step from happening until it is dropped.
#[must_use = "the step goes ahead when this is dropped"]
pub struct Hold {
    alive: Option<Arc<()>>,
    driver: Arc<Driver>,
}

impl<Step: Copy + Eq + Hash> Pace<Step> {
    pub(super) fn new(driver: &Arc<Driver>) -> Self {
        let state = State {
            holds: Vec::new(),
            delays: HashMap::new(),
            due_by_step_and_uid: HashMap::new(),
        };
        Self {
            driver: driver.clone(),
            state: Mutex::new(state),
        }
    }

    pub fn hold(&self, step: Step) -> Hold {
        let alive = Arc::new(());
        self.state.lock().holds.push((step, Arc::downgrade(&alive)));
        Hold {
            alive: Some(alive),
            driver: self.driver.clone(),
        }
    }

    /// Waits for the end of the stand-in's pass, and then keeps it from taking any step.
    pub async fn stop(&self) -> Stopped<'_> {
        self.driver.stop().await
    }

    /// Makes a step take between this and twice this long for each object.
    pub fn delay(&self, step: Step, delay: Duration) {
        self.state.lock().delays.insert(step, delay);
    }

    /// Says whether a step that is next for this object may happen now. If not, the
    /// stand-in is woken when it may.
    pub(super) fn allows(&self, step: Step, object: &Value) -> bool {
        let mut state = self.state.lock();
        if state
            .holds
            .iter()
            .any(|(held, hold)| *held == step && hold.strong_count() > 0)
        {
            return false;
        }
        let Some(delay) = state
            .delays
            .get(&step)
            .map(|delay| delay.mul_f64(1.0 + fastrand::f64()))
        else {
            return true;
        };
        let due = state
            .due_by_step_and_uid
            .entry((step, uid_of(object)))
            .or_insert_with(|| {
                let due = Instant::now() + delay;
                self.driver.wake_after(delay);
                due
            });
        *due <= Instant::now()
    }

    /// Makes the delay apply again the next time this object takes the step.
    pub(super) fn rearm(&self, step: Step, object: &Value) {
        self.state
            .lock()
            .due_by_step_and_uid
            .remove(&(step, uid_of(object)));
    }
}

fn uid_of(object: &Value) -> String {
    object["metadata"]["uid"].to_string()
}

impl Drop for Hold {
    fn drop(&mut self) {
        // This comes before the wake-up, or the pass might still see the hold.
        self.alive = None;
        self.driver.wake();
    }
}
