//! A Proxmox VE cluster's API, as far as a Cluster API provider uses it.
//!
//! [`world`] names what a new simulator holds. [`Proxmox::edit`] changes that past the
//! API, with the methods and fields of [`Datacenter`].
//!
//! The call log and the faults know each endpoint by one of the [`commands`].
//!
//! A call's parameters include those in its path: `node`, `vmid`, `upid`, `storage` and
//! `volume`. The simulator adds `vm`, the name of the guest concerned. For `clone` that
//! is the new name, and for an ISO called `…-<id>.iso` the name of the guest with that ID.

mod access;
mod datacenter;
mod drive;
mod effect;
mod endpoints;
mod error;
mod guest;
mod ha;
mod hypervisor;
mod options;
mod params;
mod pending;
mod properties;
mod reply;
mod schema;
mod server;
mod statistics;
mod storage;
mod system;
mod tasks;
mod upload;
pub mod world;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use tokio::sync::broadcast;

use self::server::Server;
pub use self::{
    access::{Grant, TagAccess, TagPolicy, Token},
    datacenter::{Datacenter, Holdings, Node, Ssh},
    effect::Effect,
    guest::{Guest, Kind, Power},
    ha::{Ha, HaOptions},
    hypervisor::{Change, Exit, Hypervisor, Pending},
    options::{Options, Release},
    storage::{Iso, Storage, StorageKind},
    system::{Agent, Boot, CloudInit, Dhcp, Link, Seed, System},
    tasks::Task,
};
use crate::{Call, Calls, Fault, Service, listener::Listener};

/// The name of each endpoint. Two endpoints that do the same share one.
pub fn commands() -> Vec<&'static str> {
    let mut commands = Vec::from_iter(endpoints::ALL.iter().map(|it| it.command));
    commands.dedup();
    commands
}

pub fn has_command(name: &str) -> bool {
    commands().contains(&name)
}

/// A running simulator. Dropping it closes its port.
pub struct Proxmox {
    listener: Listener<Server>,
    server: Arc<Server>,
}

impl Proxmox {
    /// Starts a simulator, which always serves HTTPS.
    pub async fn start(options: Options) -> Result<Self> {
        let address = options.listen;
        let mut dc = world::build();
        if options.shared_storage {
            dc.add_shared_storage();
        }
        let server = Arc::new(Server::new(dc, options));
        let listener = Listener::start(address, true, server.clone()).await?;
        let sim = Self { listener, server };
        sim.edit(|dc| dc.root_ca = sim.ca_pem().into());
        Ok(sim)
    }

    /// Returns the server behind the port, for a test that calls it without a connection.
    pub fn service(&self) -> Arc<impl Service + use<>> {
        self.server.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Returns the URL, such as `https://127.0.0.1:8006`, without `/api2/json`.
    pub fn url(&self) -> String {
        self.listener.origin()
    }

    /// Returns the CA of the simulator's certificate.
    pub fn ca_pem(&self) -> &str {
        self.listener.ca_pem().expect("it serves HTTPS")
    }

    /// The values of a Secret for [`world::TOKEN`], which may do everything.
    pub fn secret(&self) -> BTreeMap<String, String> {
        self.secret_of(world::TOKEN)
    }

    /// A token's `url`, `token`, `secret` and `root_ca`. Panics if there is no such token.
    pub fn secret_of(&self, token: &str) -> BTreeMap<String, String> {
        [
            ("url", self.url()),
            ("token", token.into()),
            ("secret", self.edit(|dc| dc.token_mut(token).secret.clone())),
            ("root_ca", self.ca_pem().into()),
        ]
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .collect()
    }

    /// A copy of everything as it is now.
    pub fn datacenter(&self) -> Datacenter {
        self.edit(|dc| dc.clone())
    }

    /// Changes the datacenter in one step, between two calls.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Datacenter) -> T) -> T {
        let state = &mut *self.server.state.lock();
        state.dc.statistics.expire(state.options.resources_lag);
        change(&mut state.dc)
    }

    /// Runs one line of `pveum`: `role add|modify`, `user add`, `user token add`,
    /// `acl modify|delete` or `pool add|modify`.
    pub fn pveum(&self, line: &str) -> Result<()> {
        let state = &mut *self.server.state.lock();
        access::pveum(&mut state.dc, state.options.release, line).context(line.to_owned())
    }

    /// Gives a real guest to each VM that a call starts from now on, and has that guest answer
    /// for the agent. [`Self::edit`] does not reach real guests.
    pub fn set_hypervisor(&self, hypervisor: Arc<dyn Hypervisor>) {
        self.server.state.lock().hypervisor = Some(hypervisor);
    }

    /// Changes settings for later calls. `listen` and `shared_storage` count only at the start.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.server.state.lock().options);
    }

    /// Injects a fault until the result is dropped. It affects only calls with a valid token, and
    /// an effect on tasks affects only calls that start one. A call can get one effect on its
    /// request and one on its task. Panics on a command that the simulator lacks.
    pub fn inject(&self, calls: Calls, effect: Effect) -> Fault {
        assert!(
            calls.command().is_none_or(has_command),
            "no such command: {calls:?}"
        );
        self.server.faults.add(calls, effect)
    }

    /// Every call so far, in order of arrival. The caller is a token's ID.
    pub fn calls(&self) -> Vec<Call> {
        self.server.log.calls(|_| true)
    }

    pub fn calls_to(&self, command: &str) -> Vec<Call> {
        self.server.log.calls(|call| call.command == command)
    }

    /// The calls that are not reads.
    pub fn changes(&self) -> Vec<Call> {
        self.server.log.calls(|call| call.changing)
    }

    /// Subscribes to later calls, each of which is sent once it has its outcome.
    pub fn follow(&self) -> broadcast::Receiver<Call> {
        self.server.log.follow()
    }

    /// Every task so far, oldest first, expired ones included.
    pub fn tasks(&self) -> Vec<Task> {
        self.server.state.lock().tasks.all().to_vec()
    }

    /// Makes every task so far unknown, as expiry does. Running ones still do their work.
    pub fn forget_tasks(&self) {
        self.server.state.lock().tasks.forget();
    }

    /// Closes every connection and refuses new ones. Tasks run on.
    pub async fn stop(&self) {
        self.listener.stop().await;
    }

    /// Listens on the same port again.
    pub async fn resume(&self) -> Result<()> {
        self.listener.resume().await
    }
}
