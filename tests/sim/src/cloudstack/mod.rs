//! A simulator of Apache CloudStack's management server, as far as a Cluster API provider uses it.
//!
//! [`world`] names what a new simulator holds. [`CloudStack::edit`] changes that directly, with the
//! methods and fields of [`Cloud`].

mod auth;
mod cloud;
mod commands;
mod effect;
mod error;
mod hypervisor;
mod jobs;
mod options;
mod params;
mod reply;
mod router;
mod server;
pub mod world;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::Result;
use tokio::sync::{broadcast, mpsc};

use self::server::Server;
pub use self::{
    cloud::*,
    effect::Effect,
    hypervisor::Update,
    options::{Options, Release},
    router::Router,
};
use crate::{Call, Calls, Fault, Service, listener::Listener};

pub fn has_command(name: &str) -> bool {
    commands::find(name, Release::New).is_some()
}

/// A running simulator. Dropping it closes its port.
pub struct CloudStack {
    listener: Listener<Server>,
    server: Arc<Server>,
}

impl CloudStack {
    pub async fn start(options: Options) -> Result<Self> {
        let address = options.listen;
        let tls = options.tls;
        let server = Arc::new(Server::new(world::build(), options));
        let listener = Listener::start(address, tls, server.clone()).await?;
        Ok(Self { listener, server })
    }

    /// Returns the server behind the port, for a test that calls it without a connection.
    pub fn service(&self) -> Arc<impl Service + use<>> {
        self.server.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Returns the API's URL, such as `http://127.0.0.1:8080/client/api`.
    pub fn url(&self) -> String {
        self.listener.origin() + server::PATH
    }

    /// Returns the CA of the simulator's certificate, if it serves HTTPS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.listener.ca_pem()
    }

    /// Returns the keys of the user with this name or ID, and panics if there are none.
    pub fn keys(&self, user: &str) -> Keys {
        let keys = self.edit(|cloud| cloud.user(user)?.keys.clone());
        keys.unwrap_or_else(|| panic!("there is no user {user:?} with keys"))
    }

    /// The values of a Secret for the root admin.
    pub fn secret(&self) -> BTreeMap<String, String> {
        self.secret_of(world::ADMIN)
    }

    /// A user's `api-url`, `api-key` and `secret-key`, and with HTTPS also `ca-cert`.
    pub fn secret_of(&self, user: &str) -> BTreeMap<String, String> {
        let Keys { api, secret } = self.keys(user);
        [
            ("api-url", self.url()),
            ("api-key", api),
            ("secret-key", secret),
        ]
        .into_iter()
        .chain(self.ca_pem().map(|pem| ("ca-cert", pem.into())))
        .map(|(key, value)| (key.into(), value))
        .collect()
    }

    /// A copy of everything as it is now.
    pub fn cloud(&self) -> Cloud {
        self.edit(|cloud| cloud.clone())
    }

    /// Changes the cloud in one step, between two calls.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Cloud) -> T) -> T {
        change(&mut self.server.state.lock().cloud)
    }

    /// Makes each job from now on send an update and wait until it is done, so that the receiver
    /// can run real guests and routers. What [`Self::edit`] changes is sent with the next job.
    pub fn attach_hypervisor(&self) -> mpsc::UnboundedReceiver<Update> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.server.state.lock().hypervisor = Some(sender);
        receiver
    }

    /// Changes settings for later calls. `listen` and `tls` apply only at the start.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.server.state.lock().options);
    }

    /// Injects a fault until the result is dropped. It affects only calls with valid credentials,
    /// and an effect on jobs affects only calls that start one. A call can get one effect on its
    /// request and one on its job. Panics on a command that the simulator lacks.
    pub fn inject(&self, calls: Calls, effect: Effect) -> Fault {
        assert!(
            calls.command().is_none_or(has_command),
            "no such command: {calls:?}"
        );
        self.server.faults.add(calls, effect)
    }

    /// Every call so far, in order of arrival. The parameters include the signature.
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

    /// How many jobs have yet to end, those that a fault holds included.
    pub fn pending_jobs(&self) -> usize {
        self.server.state.lock().jobs.pending()
    }

    /// Makes the ID of every job so far unknown, as expiry does. Pending ones still do
    /// their work.
    pub fn forget_jobs(&self) {
        self.server.state.lock().jobs.forget();
    }

    /// Closes every connection and refuses new ones. Jobs run on.
    pub async fn stop(&self) {
        self.listener.stop().await;
    }

    /// Listens on the same port again.
    pub async fn resume(&self) -> Result<()> {
        self.listener.resume().await
    }
}
