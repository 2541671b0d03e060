//! A stand-in for Sidero's metal manager, and for the hardware that it boots.

mod bookkeeping;
mod boot;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Hold, Pace,
    driver::{Driver, Result, Running},
    view::View,
};
use crate::{Api, Bed, Kind, Object, Provider};

pub const METAL: Provider = Provider {
    plugin: "metal",
    upstream: "metal",
    upstream_labels: &[(
        ".infrastructure.cluster.x-k8s.io",
        "cluster.x-k8s.io/v1beta1",
        "v1alpha3",
    )],
};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1alpha3";
const SIDERO: &str = "metal.sidero.dev/v1alpha2";

pub const METAL_CLUSTER: Kind = Kind::namespaced(INFRASTRUCTURE, "MetalCluster", "metalclusters");
pub const METAL_MACHINE: Kind = Kind::namespaced(INFRASTRUCTURE, "MetalMachine", "metalmachines");
pub const MACHINE_TEMPLATE: Kind = Kind::namespaced(
    INFRASTRUCTURE,
    "MetalMachineTemplate",
    "metalmachinetemplates",
);
pub const BINDING: Kind = Kind::global(INFRASTRUCTURE, "ServerBinding", "serverbindings");
pub const SERVER: Kind = Kind::global(SIDERO, "Server", "servers");
pub const SERVER_CLASS: Kind = Kind::global(SIDERO, "ServerClass", "serverclasses");

/// The label of a Node that names its Server.
pub const SERVER_UUID: &str = "metal.sidero.dev/uuid";

/// What a Server reports of itself.
pub fn hardware(uuid: &str) -> Value {
    json!({
        "system": {"uuid": uuid, "manufacturer": "Acme", "productName": "R1"},
        "compute": {"processorCount": 1, "totalCoreCount": 8},
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Wiping an accepted, unbound and dirty Server.
    Wipe,
    /// Following a new binding's references, and reporting its addresses.
    Boot,
    /// Ending the installation, which begins right after the boot.
    Install,
    /// Registering the Node.
    Join,
}

/// How a Server's next boot ends.
#[derive(Clone, Copy, Debug)]
pub enum Fate {
    /// It installs, and registers this many Nodes.
    Nodes(usize),
    /// This condition turns false, with this reason.
    Fails {
        condition: &'static str,
        reason: &'static str,
    },
}

/// It complains of a binding whose references are broken, and of wiping a Server
/// that a machine runs on.
pub struct MetalManager {
    state: Arc<State>,
    running: Running,
}

struct State {
    api: Api,
    machine: Kind,
    workload: Api,
    servers: View,
    bindings: View,
    classes: View,
    keeps_books: AtomicBool,
    fate_by_server: Mutex<HashMap<String, Fate>>,
    joined_bindings: Mutex<HashSet<String>>,
    leases: AtomicU16,
    wipes: Mutex<Vec<String>>,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl MetalManager {
    pub async fn start(bed: &Bed) -> Self {
        let driver = Arc::<Driver>::default();
        let watch = |kind| View::watch(&bed.api, kind, &driver);
        let (servers, bindings, classes) =
            tokio::join!(watch(SERVER), watch(BINDING), watch(SERVER_CLASS));
        let state = Arc::new(State {
            api: bed.api.clone(),
            machine: bed.flavour.shape.machine(),
            workload: bed.workload().await.api.clone(),
            servers,
            bindings,
            classes,
            keeps_books: AtomicBool::new(false),
            fate_by_server: Mutex::default(),
            joined_bindings: Mutex::default(),
            leases: AtomicU16::new(10),
            wipes: Mutex::default(),
            pace: Pace::new(&driver),
            driver: driver.clone(),
        });
        let shared = state.clone();
        Self {
            running: driver.run(move || shared.clone().pass()),
            state,
        }
    }

    pub fn pace(&self) -> &Pace<Step> {
        &self.state.pace
    }

    /// It wipes and boots nothing from when this returns until the holds are dropped.
    pub async fn go_offline(&self) -> [Hold; 2] {
        let _turn = self.state.driver.turn.lock().await;
        [Step::Wipe, Step::Boot].map(|step| self.pace().hold(step))
    }

    /// From now on it also maintains Servers and ServerClasses, as the original
    /// always does.
    pub fn keep_books(&self) {
        self.state.keeps_books.store(true, Ordering::Relaxed);
        self.state.driver.wake();
    }

    /// Creates a Server as its first network boot does: with hardware data,
    /// unaccepted and dirty. `extra` is merged into it.
    pub async fn register(&self, name: &str, extra: Value) {
        let mut server = json!({"spec": {"accepted": false, "hardware": hardware(name)}});
        json_patch::merge(&mut server, &extra);
        self.state.api.create(SERVER, name, server).await;
    }

    /// What an operator does to let a Server be wiped and used.
    pub async fn accept(&self, name: &str) {
        self.state
            .api
            .patch(SERVER, name, json!({"spec": {"accepted": true}}))
            .await;
    }

    pub fn set_fate(&self, server: &str, fate: Fate) {
        self.state.fate_by_server.lock().insert(server.into(), fate);
    }

    /// The Servers that it has wiped, in order and as often as it did.
    pub async fn wipes(&self) -> Vec<String> {
        let _turn = self.state.driver.turn.lock().await;
        self.state.wipes.lock().clone()
    }

    /// What it found wrong so far, which then no longer fails the test.
    pub fn take_complaints(&self) -> Vec<String> {
        self.running.take_complaints()
    }
}

impl State {
    async fn pass(self: Arc<Self>) {
        let (servers, bindings) = (self.servers.all(), self.bindings.all());
        if self.keeps_books.load(Ordering::Relaxed) {
            self.keep_books(&servers).await;
        }
        self.driver
            .finish(servers.iter().map(|server| self.wipe(server)).collect())
            .await;
        self.driver
            .finish(bindings.iter().map(|binding| self.boot(binding)).collect())
            .await;
    }

    async fn wipe(&self, server: &Object) -> Result {
        let is_due = server.is("/spec/accepted")
            && !server.is("/status/isClean")
            && !server.is("/status/inUse")
            && self.bindings.get("", server.name()).is_none();
        if !is_due || !self.pace.allows(Step::Wipe, server) {
            return Ok(());
        }
        // The view of bindings may be behind that of Servers.
        if self.api.try_get(BINDING, server.name()).await?.is_some() {
            return Ok(());
        }
        let machines = self.api.try_list(METAL_MACHINE).await?;
        self.api
            .try_amend(
                server,
                json!({"status": {"isClean": true, "ready": true, "power": "off"}}),
            )
            .await?;
        self.pace.rearm(Step::Wipe, server);
        self.wipes.lock().push(server.name().into());
        let id = format!("sidero://{}", server.name());
        if let Some(victim) = machines
            .iter()
            .find(|m| m.text("/spec/providerID") == id && !m.is_terminating())
        {
            self.driver.complain(format!(
                "wiped {} while {} ran on it",
                server.name(),
                victim.name()
            ));
        }
        Ok(())
    }
}
