//! Replicas of the host, which are restarted as a kubelet would.

use capwasm_testbed::{
    Bed, Host, HostCommand, PLUGIN_NAMESPACE, Proxy, eventually, kinds::LEASE, process::Signal,
};
use futures::future::join_all;

const FLAGS: [&str; 6] = [
    "--leader-elect",
    "--leader-elect-lease-duration=4s",
    "--leader-elect-renew-deadline=3s",
    "--leader-elect-retry-period=200ms",
    "--diagnostics-address=127.0.0.1:0",
    "--insecure-diagnostics",
];

pub fn command(bed: &Bed, proxy: &Proxy) -> HostCommand {
    FLAGS.iter().fold(bed.host().via(proxy), HostCommand::arg)
}

/// Returns the command for a host that runs alone, and whose Lease outlasts an outage of the API
/// server.
pub fn sole_host_command(bed: &Bed, proxy: &Proxy) -> HostCommand {
    command(bed, proxy)
        .arg("--leader-elect-lease-duration=90s")
        .arg("--leader-elect-renew-deadline=60s")
}

pub struct Hosts(pub Vec<Host>);

impl Hosts {
    pub async fn kill_leader(&mut self, bed: &Bed) {
        let (leader, identity) = self.leader(bed).await;
        self.0[leader].restart();
        self.wait_succeeded(bed, &identity).await;
    }

    /// Freezes the leader until another host leads and `meanwhile` has ended, and expects it to
    /// exit.
    pub async fn freeze_leader(&mut self, bed: &Bed, meanwhile: impl Future) {
        let (leader, identity) = self.leader(bed).await;
        self.0[leader].signal(Signal::STOP);
        self.wait_succeeded(bed, &identity).await;
        meanwhile.await;
        let leader = &mut self.0[leader];
        leader.signal(Signal::CONT);
        eventually("the former leader to exit", async || {
            (!leader.is_running()).then_some(()).ok_or("it runs".into())
        })
        .await;
        self.restart_exited();
    }

    /// Leaves one process, which keeps its cache through an outage. Returns the hosts that it has
    /// stopped.
    pub async fn reduce_to_one(&mut self, bed: &Bed, proxy: &Proxy) -> Vec<Host> {
        if self.0.len() == 1 {
            return Vec::new();
        }
        self.restart_exited();
        join_all(self.0.iter_mut().map(Host::stop)).await;
        let lone = sole_host_command(bed, proxy).start().await;
        std::mem::replace(&mut self.0, vec![lone])
    }

    /// Undoes [`Self::reduce_to_one`].
    pub async fn restore_replicas(&mut self, mut stopped: Vec<Host>) {
        assert!(self.0[0].is_running(), "the lone host has exited");
        self.restart_exited();
        if !stopped.is_empty() {
            self.0[0].stop().await;
            stopped.iter_mut().for_each(Host::restart);
            self.0 = stopped;
        }
    }

    /// Restarts the hosts that have lost the Lease, which is the only good reason to exit.
    pub fn restart_exited(&mut self) {
        for host in &mut self.0 {
            if !host.is_running() {
                let log = host.log();
                let last = log.lines().rfind(|line| line.contains("no longer leads"));
                let is_latest = |line| log.rfind(line) > log.rfind("is looking for plugins");
                assert!(last.is_some_and(is_latest), "a host exited by itself");
                host.restart();
            }
            assert!(!host.log().contains("panicked"), "a host panicked");
        }
    }

    async fn leader(&mut self, bed: &Bed) -> (usize, String) {
        eventually("a leader", async || {
            self.restart_exited();
            let identity = holder(bed).await;
            let claim = format!("identity={identity:?}");
            let index = self.0.iter().position(|host| host.log().contains(&claim));
            index.map(|index| (index, identity)).ok_or(claim)
        })
        .await
    }

    async fn wait_succeeded(&mut self, bed: &Bed, former: &str) {
        eventually("another leader", async || {
            self.restart_exited();
            let holder = holder(bed).await;
            (holder != former).then_some(()).ok_or(holder)
        })
        .await;
    }
}

async fn holder(bed: &Bed) -> String {
    let lease = bed.api.within(PLUGIN_NAMESPACE).get(LEASE, "capwasm").await;
    lease.text("/spec/holderIdentity").into()
}
