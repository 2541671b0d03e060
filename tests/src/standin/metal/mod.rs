//! A stand-in for Sidero's metal manager, and for the hardware that it boots.

mod boot;
mod controllers;
mod rack;

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU16, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use self::rack::Rack;
use super::{
    Hold, Pace,
    capi::MOVE,
    driver::{Driver, Result, Running},
    reflector::Reflector,
};
use crate::{Api, Bed, Kind, Object, Provider, eventually};

pub const METAL: Provider = Provider {
    plugin: "metal",
    upstream: "metal",
    upstream_labels: &[
        (
            ".infrastructure.cluster.x-k8s.io",
            "cluster.x-k8s.io/v1beta1",
            "v1alpha3",
        ),
        (".metal.sidero.dev", MOVE, ""),
    ],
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

/// Returns the hardware data that a Server reports.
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
pub enum BootOutcome {
    /// It installs, and registers this many Nodes.
    Nodes(usize),
    /// This condition turns false, with this reason.
    Fails {
        condition: &'static str,
        reason: &'static str,
    },
}

/// Sidero's metal manager. It reports a violation for a binding whose references are broken, and
/// when it wipes, installs or powers off a Server that a machine runs on.
pub struct MetalManager {
    state: Arc<State>,
    running: Running,
}

struct State {
    api: Api,
    machine: Kind,
    workload: Api,
    rack: Arc<Rack>,
    servers: Reflector,
    bindings: Reflector,
    classes: Reflector,
    runs_controllers: AtomicBool,
    boot_outcome_by_server: Mutex<HashMap<String, BootOutcome>>,
    joined_bindings: Mutex<HashSet<String>>,
    next_address: AtomicU16,
    wipes: Mutex<Vec<String>>,
    pace: Pace<Step>,
    driver: Arc<Driver>,
}

impl MetalManager {
    pub async fn start(bed: &Bed) -> Self {
        Self::start_on(bed, Arc::default()).await
    }

    /// Starts the metal manager of another management cluster, which reaches the same computers.
    pub async fn start_beside(&self, bed: &Bed) -> Self {
        Self::start_on(bed, self.state.rack.clone()).await
    }

    async fn start_on(bed: &Bed, rack: Arc<Rack>) -> Self {
        rack.connect(&bed.api);
        let driver = Arc::<Driver>::default();
        let watch = |kind| Reflector::watch(&bed.api, kind, &driver);
        let (servers, bindings, classes) =
            tokio::join!(watch(SERVER), watch(BINDING), watch(SERVER_CLASS));
        let state = Arc::new(State {
            api: bed.api.clone(),
            machine: bed.flavour.shape.machine(),
            workload: bed.workload().await.api.clone(),
            rack,
            servers,
            bindings,
            classes,
            runs_controllers: AtomicBool::new(false),
            boot_outcome_by_server: Mutex::default(),
            joined_bindings: Mutex::default(),
            next_address: AtomicU16::new(10),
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

    /// Returns once it has acted on the Servers that exist now, and on whether they are accepted.
    pub async fn catch_up(&self) {
        let accepted = |server: &Object| (server.name().to_owned(), server.is("/spec/accepted"));
        eventually("the metal manager to see every Server", async || {
            let stored = Vec::from_iter(self.state.api.list(SERVER).await.iter().map(accepted));
            let seen = Vec::from_iter(self.state.servers.all().iter().map(|it| accepted(it)));
            if seen == stored {
                Ok(())
            } else {
                Err(format!("{seen:?}"))
            }
        })
        .await;
        let _guard = self.state.driver.pass_lock.lock().await;
        self.state.clone().pass().await;
    }

    /// It wipes and boots nothing from when this returns until the holds are dropped.
    pub async fn go_offline(&self) -> [Hold; 2] {
        let _guard = self.state.driver.pass_lock.lock().await;
        [Step::Wipe, Step::Boot].map(|step| self.pace().hold(step))
    }

    /// Starts the controllers for Servers and ServerClasses, which the real manager always runs.
    pub fn start_controllers(&self) {
        self.state.runs_controllers.store(true, Ordering::Relaxed);
        self.state.driver.wake();
    }

    /// Creates a Server as its first network boot does: with hardware data,
    /// unaccepted and dirty. `extra` is merged into it.
    pub async fn register(&self, name: &str, extra: Value) {
        let mut server = json!({"spec": {"accepted": false, "hardware": hardware(name)}});
        json_patch::merge(&mut server, &extra);
        self.state.api.create(SERVER, name, server).await;
    }

    /// Accepts a Server, as an operator does, so that it can be wiped and used.
    pub async fn accept(&self, name: &str) {
        self.state
            .api
            .patch(SERVER, name, json!({"spec": {"accepted": true}}))
            .await;
    }

    pub fn set_boot_outcome(&self, server: &str, outcome: BootOutcome) {
        self.state
            .boot_outcome_by_server
            .lock()
            .insert(server.into(), outcome);
    }

    /// Returns the name of the Server of each wipe so far, in order.
    pub async fn wipes(&self) -> Vec<String> {
        let _guard = self.state.driver.pass_lock.lock().await;
        self.state.wipes.lock().clone()
    }

    /// Returns the violations so far, which then no longer fail the test.
    pub fn take_violations(&self) -> Vec<String> {
        self.running.take_violations()
    }
}

impl State {
    async fn pass(self: Arc<Self>) {
        let servers = self.servers.all();
        let bindings = self.bindings.all();
        for binding in &bindings {
            self.rack.note_binding(binding);
        }
        if self.runs_controllers.load(Ordering::Relaxed) {
            self.reconcile_servers_and_classes(&servers).await;
        }
        self.driver
            .finish(
                servers
                    .iter()
                    .map(|server| self.wipe_or_power_off(server))
                    .collect(),
            )
            .await;
        self.driver
            .finish(bindings.iter().map(|binding| self.boot(binding)).collect())
            .await;
    }

    /// An accepted Server without a binding is powered off if it is clean, and otherwise
    /// wiped. Nothing else protects it: not a cordon, and not a machine that names it.
    async fn wipe_or_power_off(&self, server: &Object) -> Result {
        let name = server.name();
        let is_idle = server.is("/spec/accepted")
            && !server.is("/status/inUse")
            && self.bindings.get("", name).is_none();
        let is_clean = server.is("/status/isClean");
        let is_due = || {
            if is_clean {
                self.rack.has_occupant(name)
            } else {
                self.pace.allows(Step::Wipe, server)
            }
        };
        // The reflector of bindings may be behind that of Servers.
        if !is_idle || !is_due() || self.api.try_get(BINDING, name).await?.is_some() {
            return Ok(());
        }
        let victim = self.rack.machine_on(name).await?;
        if is_clean {
            let stored = self.api.try_get(SERVER, name).await?;
            if stored.is_some_and(|stored| stored.resource_version() == server.resource_version()) {
                self.report_harm("powered off", name, victim);
            }
            return Ok(());
        }
        let wiped = json!({"status": {"isClean": true, "ready": true, "power": "off"}});
        self.api.try_amend(server, wiped).await?;
        self.pace.rearm(Step::Wipe, server);
        self.rack.note_wipe(name);
        self.wipes.lock().push(name.into());
        self.report_harm("wiped", name, victim);
        Ok(())
    }

    fn report_harm(&self, action: &str, server: &str, victim: Option<Object>) {
        if let Some(victim) = victim {
            let violation = format!("{action} {server} while {} ran on it", victim.name());
            self.driver.report_violation(violation);
        }
    }
}
