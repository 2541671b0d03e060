//! Runs a provider plugin natively against a simulated cloud, on a virtual clock.
//!
//! A [`Bed`] runs the plugin's passes on the SDK's fake host, and hands its HTTP requests
//! directly to a simulator. Everything happens on the test's thread, and only inside the `wait`
//! and `run` methods, so a test never sleeps and never races with the plugin.
//!
//! Use it for what the plugin itself decides. There are no schemas, no RBAC, no caches and no
//! concurrent passes, and nothing that the real host adds, such as gates and the `Ready`
//! condition. Behaviour that depends on those belongs in `tests/e2e`.

mod api;
mod object;
mod owners;
mod scheduler;
mod transport;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::Debug;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use capwasm_sdk::Plugin;
use capwasm_sdk::plugin::Permissions;
use capwasm_sdk::testing::FakeHost;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::api::{NAMESPACE, SECRET};
pub use self::object::{Kind, Object};
pub use self::owners::{
    CLUSTER, CLUSTER_NAME, CONTROL_PLANE, MACHINE, PAUSED, control_plane, controlled_by,
};
pub use self::scheduler::Pass;
use self::scheduler::Scheduler;
use self::transport::Transport;

/// Where the fake host's clock starts, as time since the Unix epoch.
const FAKE_HOST_START: Duration = Duration::from_secs(1_767_225_600);

/// One plugin, the objects of one namespace, and the simulators that the plugin can reach.
pub struct Bed {
    host: RefCell<FakeHost>,
    scheduler: RefCell<Scheduler>,
    transport: Rc<Transport>,
    /// The name of every kind that has had an object, for garbage collection.
    kinds: RefCell<BTreeSet<String>>,
    is_drain_held: Cell<bool>,
}

impl Bed {
    /// Loads a plugin. Passes run over the objects of the `controlled` kinds.
    pub fn new<S: DeserializeOwned>(
        plugin: fn(S) -> capwasm_sdk::Result<Plugin>,
        settings: Value,
        controlled: &[Kind],
    ) -> Self {
        let mut host = FakeHost::new(plugin, settings).expect("valid settings");
        // The simulators check signatures and stamp their resources by the real clock.
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        host.advance(now.expect("a time after 1970") - FAKE_HOST_START);

        for origin in ["http://127.0.0.1:*", "https://127.0.0.1:*"] {
            host.grant(Permissions::new().http(origin));
        }
        let transport = Rc::new(Transport::new());
        let server = Rc::clone(&transport);
        host.serve(move |request| server.send(request));

        let bed = Self {
            host: RefCell::new(host),
            scheduler: RefCell::new(Scheduler::new(controlled)),
            transport,
            kinds: RefCell::default(),
            is_drain_held: Cell::new(false),
        };
        bed.write_default_bootstrap_data();
        bed
    }
}

/// Returns `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

/// Returns the single item, and panics if there are more or fewer.
#[track_caller]
pub fn only<T: Debug>(items: impl IntoIterator<Item = T>) -> T {
    let mut items = Vec::from_iter(items);
    assert_eq!(items.len(), 1, "{items:#?}");
    items.remove(0)
}

/// Whether the text has all these words, in any case.
pub fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(&word.to_lowercase()))
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    assert!(mentions(text, words), "{text:?} lacks one of {words:?}");
}
