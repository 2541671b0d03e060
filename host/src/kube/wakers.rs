//! The subjects that wait for a server to come back.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Default)]
struct Places {
    wakers: HashMap<u64, Waker>,
    last_id: u64,
}

#[derive(Default)]
pub struct Wakers(Arc<Mutex<Places>>);

/// A place among those who wait.
#[must_use = "the place is given up when this is dropped"]
pub struct Waiting {
    places: Arc<Mutex<Places>>,
    id: u64,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.places.lock().wakers.remove(&self.id);
    }
}

impl Wakers {
    /// Wakes `waker` now if `is_back`, and otherwise at the next [`Self::wake_all`]. It looks
    /// under the lock, so no wake-up is lost if the state changes before that call.
    pub fn add(&self, waker: &Waker, is_back: impl FnOnce() -> bool) -> Waiting {
        let mut places = self.0.lock();
        places.last_id += 1;
        let id = places.last_id;
        if is_back() {
            waker.wake_by_ref();
        } else {
            places.wakers.insert(id, waker.clone());
        }
        let places = Arc::clone(&self.0);
        Waiting { places, id }
    }

    pub fn wake_all(&self) {
        let wakers = std::mem::take(&mut self.0.lock().wakers);
        wakers.into_values().for_each(Waker::wake);
    }
}
