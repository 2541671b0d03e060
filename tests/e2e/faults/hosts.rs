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

/// One that has no rival, and whose Lease outlasts an outage of the API server.
pub fn lone_command(bed: &Bed, proxy: &Proxy) -> HostCommand {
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

    /// It wakes when another host has led for a while, as `meanwhile` decides.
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
        self.revive();
    }

    /// Leaves one process, which keeps its cache through an outage. Returns those that it
    /// has stopped for that.
    pub async fn thin_out(&mut self, bed: &Bed, proxy: &Proxy) -> Vec<Host> {
        if self.0.len() == 1 {
            return Vec::new();
        }
        self.revive();
        join_all(self.0.iter_mut().map(Host::stop)).await;
        let lone = lone_command(bed, proxy).start().await;
        std::mem::replace(&mut self.0, vec![lone])
    }

    /// Undoes [`Self::thin_out`].
    pub async fn bring_back(&mut self, mut stopped: Vec<Host>) {
        assert!(self.0[0].is_running(), "the lone host has exited");
        self.revive();
        if !stopped.is_empty() {
            self.0[0].stop().await;
            stopped.iter_mut().for_each(Host::restart);
            self.0 = stopped;
        }
    }

    /// Restarts those that have lost the Lease, which is the only good reason to exit.
    pub fn revive(&mut self) {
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
            self.revive();
            let identity = holder(bed).await;
            let claim = format!("identity={identity:?}");
            let index = self.0.iter().position(|host| host.log().contains(&claim));
            index.map(|index| (index, identity)).ok_or(claim)
        })
        .await
    }

    async fn wait_succeeded(&mut self, bed: &Bed, former: &str) {
        eventually("another leader", async || {
            self.revive();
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
