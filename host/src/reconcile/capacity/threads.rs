//! Keeps one namespace's passes from filling the threads' run queues with computation.
//!
//! A guest yields after each time slice, but a pass that wakes would wait behind all that do so,
//! and a busy runtime looks at its sockets only after dozens of slices.

use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use crate::util::WeakMap;

/// A pass that keeps its thread this long is computing. It is well below a guest's time slice.
const MIN_BUSY_POLL: Duration = Duration::from_millis(3);

pub struct Threads {
    count: usize,
    permits_by_namespace: WeakMap<Arc<str>, Semaphore>,
}

impl Default for Threads {
    fn default() -> Self {
        Self {
            count: std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
            permits_by_namespace: WeakMap::default(),
        }
    }
}

impl Threads {
    /// Runs `pass`. Of a namespace's computing passes, only as many wait in the run queues as there
    /// are threads, which still keeps every thread busy.
    pub async fn run<F: Future>(&self, namespace: &Arc<str>, pass: F) -> F::Output {
        let create = || Arc::new(Semaphore::new(self.count));
        let key = Arc::clone(namespace);
        let permits = self.permits_by_namespace.get_or_create(key, create);
        let mut pass = pin!(pass);
        let mut permit = None;
        loop {
            let began = Instant::now();
            if let Poll::Ready(output) = futures::poll!(&mut pass) {
                return output;
            }
            let is_computing = began.elapsed() >= MIN_BUSY_POLL;
            drop(permit.take());
            futures::pending!();
            if is_computing {
                permit = Some(permits.acquire().await);
                // Tokio resumes this after the other ready tasks, and after a look at the sockets.
                tokio::task::yield_now().await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    #[tokio::test]
    async fn a_namespace_gets_as_many_time_slices_as_one_with_twenty_computing_passes() {
        let threads = Arc::new(Threads {
            count: 1,
            ..Threads::default()
        });
        let compute = |namespace: &str, slices: Arc<AtomicUsize>, wanted: usize| {
            let guest = poll_fn(move |context| {
                std::thread::sleep(MIN_BUSY_POLL);
                if slices.fetch_add(1, Relaxed) == wanted {
                    return Poll::Ready(());
                }
                context.waker().wake_by_ref();
                Poll::Pending
            });
            let threads = Arc::clone(&threads);
            let namespace = namespace.into();
            tokio::spawn(async move { threads.run(&namespace, guest).await })
        };
        let slices_of_a = Arc::<AtomicUsize>::default();
        for _ in 0..20 {
            compute("a", Arc::clone(&slices_of_a), usize::MAX);
        }
        compute("b", Arc::default(), 20).await.unwrap();
        // Each of a's passes has a first slice before it is known to compute.
        let slices = slices_of_a.load(Relaxed) - 20;
        assert!((5..=40).contains(&slices), "{slices}");
    }
}
