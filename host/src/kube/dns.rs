//! Looks names up on few threads, since the system's resolver blocks and cannot be cancelled.

use std::io;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::sync::{OnceCell, Semaphore, SetOnce};
use tokio::time::{Instant, timeout_at};

use crate::util::WeakMap;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// A runtime has 512 threads for blocking work.
const THREADS_PER_NAMESPACE: usize = 4;

static SYSTEM: LazyLock<Resolver> = LazyLock::new(|| {
    Resolver::new(LOOKUP_TIMEOUT, |name| {
        let found = (name, 0).to_socket_addrs()?;
        Ok(found.map(|address| address.ip()).collect())
    })
});

/// Returns the addresses of `name`. The lookup's thread counts against the limit of `namespace`.
pub async fn resolve(namespace: Arc<str>, name: &str) -> Result<Vec<IpAddr>, ResolveError> {
    SYSTEM.resolve(namespace, name).await
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ResolveError {
    #[error("resolving {0} timed out")]
    TimedOut(String),
    #[error(transparent)]
    System(Arc<io::Error>),
}

type LookUp = fn(&str) -> io::Result<Vec<IpAddr>>;

struct Resolver {
    timeout: Duration,
    look_up: LookUp,
    threads_by_namespace: WeakMap<Arc<str>, Semaphore>,
    lookups_by_namespace_and_name: WeakMap<(Arc<str>, String), Lookup>,
}

/// Callers share a lookup for as long as its thread runs. So a name that hangs takes only one
/// thread, and fails at once after the lookup's deadline.
struct Lookup {
    deadline: Instant,
    started: OnceCell<()>,
    result: SetOnce<Result<Vec<IpAddr>, ResolveError>>,
}

impl Resolver {
    fn new(timeout: Duration, look_up: LookUp) -> Self {
        Self {
            timeout,
            look_up,
            threads_by_namespace: WeakMap::default(),
            lookups_by_namespace_and_name: WeakMap::default(),
        }
    }

    async fn resolve(&self, namespace: Arc<str>, name: &str) -> Result<Vec<IpAddr>, ResolveError> {
        let key = (Arc::clone(&namespace), name.to_owned());
        let lookup = self.lookups_by_namespace_and_name.get_or_create(key, || {
            Arc::new(Lookup {
                deadline: Instant::now() + self.timeout,
                started: OnceCell::new(),
                result: SetOnce::new(),
            })
        });
        let answer = async {
            let start = || self.start(namespace, name.to_owned(), Arc::clone(&lookup));
            lookup.started.get_or_init(start).await;
            lookup.result.wait().await.clone()
        };
        let result = timeout_at(lookup.deadline, answer).await;
        result.unwrap_or_else(|_| Err(ResolveError::TimedOut(name.into())))
    }

    async fn start(&self, namespace: Arc<str>, name: String, lookup: Arc<Lookup>) {
        let create = || Arc::new(Semaphore::new(THREADS_PER_NAMESPACE));
        let threads = self.threads_by_namespace.get_or_create(namespace, create);
        let thread = threads.acquire_owned().await;
        let look_up = self.look_up;
        tokio::task::spawn_blocking(move || {
            let result = look_up(&name).map_err(|error| ResolveError::System(error.into()));
            _ = lookup.result.set(result);
            drop(thread);
        });
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures::future::join_all;
    use parking_lot::{Mutex, RwLock};

    use super::*;

    static NAME_SERVER: RwLock<()> = RwLock::new(());
    static HANGING: Mutex<Vec<String>> = Mutex::new(Vec::new());

    fn look_up(name: &str) -> io::Result<Vec<IpAddr>> {
        if name.starts_with("hangs") {
            HANGING.lock().push(name.into());
            drop(NAME_SERVER.read());
        }
        Ok(vec![Ipv4Addr::LOCALHOST.into()])
    }

    #[tokio::test]
    #[expect(
        clippy::await_holding_lock,
        reason = "the lock is what the threads hang on"
    )]
    async fn names_that_hang_take_one_thread_each_and_few_of_a_namespace() {
        let _outage = NAME_SERVER.write();
        let resolver = Resolver::new(Duration::from_secs(1), look_up);
        let resolve =
            async |namespace: &str, name: String| resolver.resolve(namespace.into(), &name).await;

        let results = join_all((0..20).map(|_| resolve("a", "hangs".into()))).await;
        assert!(matches!(&results[19], Err(ResolveError::TimedOut(name)) if name == "hangs"));
        assert_eq!(*HANGING.lock(), ["hangs"]);
        assert!(resolve("a", "answers".into()).await.is_ok());

        join_all((0..600).map(|number| resolve("a", format!("hangs-{number}")))).await;
        assert_eq!(HANGING.lock().len(), THREADS_PER_NAMESPACE);
        assert!(resolve("b", "answers".into()).await.is_ok());
    }
}
