//! The channel through which a test gives each VM a real guest, and each network a router.

use tokio::sync::{mpsc, oneshot};

use super::{
    Cloud, Router, Vm, VmState,
    error::{Error, Result},
};

/// Everything that must run once a job has done its work. Whatever else runs must go.
#[derive(Debug)]
pub struct Update {
    pub vms: Vec<Vm>,
    pub routers: Vec<Router>,
    /// The job ends when this is sent, and fails if it is dropped.
    pub done: oneshot::Sender<()>,
}

/// Sends the cloud's present state, and returns a future that waits until it is real.
pub(super) fn update(
    hypervisor: &mpsc::UnboundedSender<Update>,
    cloud: &Cloud,
) -> impl Future<Output = Result<()>> + use<> {
    let (done, outcome) = oneshot::channel();
    let running = cloud.vms.iter().filter(|vm| vm.state == VmState::Running);
    let networks = cloud.networks.iter();
    // An update that nobody receives drops `done`, which fails the job.
    let _unsent = hypervisor.send(Update {
        vms: running.cloned().collect(),
        routers: networks.filter_map(|it| Router::of(cloud, it)).collect(),
        done,
    });
    async move {
        let outcome = outcome.await;
        outcome.map_err(|_| Error::internal("The hypervisor has failed"))
    }
}
