//! A small imaginary service of VMs and load balancers, for the example providers.
//! `docs/writing-plugins/simulators.md` describes its API.
//!
//! The call log and the faults know a call by its path, as in `/vms`.

mod api;
mod jobs;
mod server;

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::sync::broadcast;

pub use self::api::{IMAGES, Server};
pub use self::server::Effect;
use self::server::Service;
use crate::{Call, Calls, Fault, listener::Listener};

/// The one bearer token that it accepts.
pub const TOKEN: &str = "open-sesame";

/// A running service. Dropping it closes its port.
pub struct Vms {
    listener: Listener<Service>,
    service: Arc<Service>,
}

impl Vms {
    /// Starts the service. Booting and destroying a server each take `delay`.
    pub async fn start(address: SocketAddr, delay: Duration) -> Result<Self> {
        let service = Arc::new(Service::new(delay));
        let listener = Listener::start(address, false, service.clone()).await?;
        Ok(Self { listener, service })
    }

    pub fn url(&self) -> String {
        self.listener.origin()
    }

    /// Returns the ID that the service sends in the header `X-Installation`.
    pub fn installation(&self) -> &str {
        &self.service.installation
    }

    /// The values of a Secret for it.
    pub fn secret(&self) -> BTreeMap<String, String> {
        [("url".into(), self.url()), ("token".into(), TOKEN.into())].into()
    }

    /// Lists the collection `vms` or `balancers`, including servers that are being destroyed.
    pub fn holdings(&self, collection: &str) -> Vec<Server> {
        self.service
            .cloud
            .lock()
            .present(collection)
            .cloned()
            .collect()
    }

    /// Everything that was ever made in a collection.
    pub fn history(&self, collection: &str) -> Vec<Server> {
        self.service
            .cloud
            .lock()
            .made(collection)
            .cloned()
            .collect()
    }

    /// Adds a server without a label directly, as another client would.
    pub fn add(&self, collection: &str, name: &str) -> Server {
        let mut cloud = self.service.cloud.lock();
        cloud.add(collection, name, None).clone()
    }

    /// Removes a server directly, as an accident would.
    pub fn lose(&self, id: &str) {
        self.service.cloud.lock().lose(id);
    }

    /// Injects a fault until the result is dropped.
    pub fn inject(&self, calls: Calls, effect: Effect) -> Fault {
        self.service.faults.add(calls, effect)
    }

    /// The calls that are not reads.
    pub fn changes(&self) -> Vec<Call> {
        self.service.log.calls(|call| call.changing)
    }

    /// Subscribes to later calls, each of which is sent once it has its outcome.
    pub fn follow(&self) -> broadcast::Receiver<Call> {
        self.service.log.follow()
    }

    /// Closes every connection and refuses new ones.
    pub async fn stop(&self) {
        self.listener.stop().await;
    }

    /// Listens on the same port again.
    pub async fn resume(&self) -> Result<()> {
        self.listener.resume().await
    }
}
