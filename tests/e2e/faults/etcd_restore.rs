//! etcd is restored to undo a mistaken deletion, and forgets all else that has happened since.
//!
//! - A machine that is in the backup and was not deleted keeps what it had then. If it got its VM
//!   later, it finds that VM. If it got its server or host later, it takes one anew.
//! - A machine that was deleted after the backup returns without its VM, and can be deleted again.
//! - A machine that was made after the backup is lost. Its VM stays, and its mark says whose it was.

use std::{any::Any, collections::BTreeSet};

use capwasm_sim::{
    cloudstack,
    proxmox::{
        self, Power,
        world::{FOREIGN_VM, TEMPLATE},
    },
};
use capwasm_testbed::{
    Backend, Calls, Effect, Object, Revision, Role,
    kinds::NODE,
    seed,
    standin::{
        byoh::{BYO_HOST, MACHINE_NAME},
        metal::BINDING,
    },
};
use futures::future::join_all;
use serde_json::json;

use super::{
    churn::{cluster, is_running, pause},
    disturbance::Target,
    ledger::Entry,
    stand_ins::StandIns,
};

const MARK: &str = "capwasm.cluster.x-k8s.io/mark";

impl Target<'_> {
    pub async fn restore_etcd(&mut self) {
        let fleet = self.fleet;
        let churn = self.churn;
        let bed = &self.fleet.bed;
        // The default seed gets the kind of restore that etcd's manual advises.
        let revision = [Revision::Bumped, Revision::Rewound][(seed() % 2) as usize];
        println!("etcd will be restored with its revision {revision:?}");
        let replicas = self.hosts.reduce_to_one(bed, self.proxy).await;
        churn.wait_clusters_replaced().await;
        // The backup catches these in the making, and they outlive the restore.
        let newcomers = join_all(Backend::ALL.map(async |backend| {
            let cluster = cluster(backend, self.generation);
            churn
                .add(fleet, backend, &cluster, Role::ControlPlane)
                .await
        }))
        .await;
        pause(&mut self.random, 2000).await;
        let backup = {
            let _no_half_applied_manifest = churn.outage.write().await;
            bed.back_up_etcd().await
        };

        let _no_churn = churn.replacements.write().await;
        let (obstacles, _) = tokio::join!(
            join_all(Backend::ALL.map(|backend| self.delete_by_mistake(backend))),
            join_all(Backend::ALL.map(|backend| self.replace_oldest_worker(backend))),
        );

        let outage = churn.outage.write().await;
        self.proxy.refuse().await;
        let stand_ins = StandIns::stop(fleet, self.agents).await;
        let before = self.infrastructure_machines().await;
        bed.restore_etcd(&backup, revision).await;
        let lost = self.account_for_lost(&before).await;
        let returned = self.account_for_returned().await;
        let agents_away = stand_ins.restart().await;
        self.clear_doubtful_hosts().await;
        drop((agents_away, obstacles, outage));
        self.proxy.reopen().await;

        join_all(Backend::ALL.map(async |backend| {
            if let Backend::CloudStack | Backend::Proxmox = backend {
                self.wait_vms_found(backend, &before).await;
            }
            churn
                .fill(fleet, backend, &cluster(backend, self.generation))
                .await;
            self.wait_cluster_running(backend).await;
            let machines = bed.flavour.shape.machine();
            for (_, name) in returned.iter().filter(|(of, _)| *of == backend) {
                churn.delete(fleet, backend, machines, name).await;
            }
            churn
                .delete(fleet, backend, machines, &newcomers[backend as usize])
                .await;
        }))
        .await;
        self.remove_orphans(&lost).await;
        self.hosts.restore_replicas(replicas).await;
    }

    /// Deletes the first cluster's Machine. The step that would destroy or release what it runs
    /// on fails until the result is dropped.
    async fn delete_by_mistake(&self, backend: Backend) -> Box<dyn Any> {
        let api = &self.fleet.bed.api;
        let clouds = &self.fleet.clouds;
        let name = self.churn.ledger.control_plane(&cluster(backend, 0));
        let machine = api.get(backend.machine(), &name).await;
        let deletion = api.delete(self.fleet.bed.flavour.shape.machine(), &name);
        let on_proxy = |calls: Calls| {
            let holder = machine.text("/spec/providerID").split('/').nth(2).unwrap();
            self.proxy.inject(calls.named(holder), Effect::Fail(403))
        };
        if let Backend::Metal | Backend::Byo = backend {
            let obstacle = on_proxy(match backend {
                Backend::Metal => Calls::to(BINDING).verb("delete"),
                _ => Calls::to(BYO_HOST).verb("patch"),
            });
            deletion.await;
            obstacle.wait_hits(1).await;
            return Box::new(obstacle);
        }
        let obstacle = if backend == Backend::CloudStack {
            let calls = capwasm_sim::Calls::to("destroyVirtualMachine");
            let calls = calls.with("id", machine.text("/spec/instanceID"));
            clouds.cloud.inject(calls, cloudstack::Effect::Fail(503))
        } else {
            let id = machine["spec"]["virtualMachineID"].to_string();
            let calls = capwasm_sim::Calls::changing().with("vmid", &id);
            clouds.pve.inject(calls, proxmox::Effect::Fail(503))
        };
        deletion.await;
        obstacle.wait_hits(1).await;
        Box::new(obstacle)
    }

    /// These happen one after the other, so that the new worker is likely to get the old one's
    /// Proxmox ID.
    async fn replace_oldest_worker(&self, backend: Backend) {
        let fleet = self.fleet;
        let churn = self.churn;
        let cluster = cluster(backend, self.generation);
        let oldest = churn.ledger.workers(&cluster).remove(0);
        let machines = fleet.bed.flavour.shape.machine();
        churn.delete(fleet, backend, machines, &oldest).await;
        churn.add(fleet, backend, &cluster, Role::Worker).await;
        self.wait_cluster_running(backend).await;
    }

    async fn wait_cluster_running(&self, backend: Backend) {
        let cluster = cluster(backend, self.generation);
        self.churn
            .wait_all_running(self.fleet, |entry| entry.cluster == cluster)
            .await;
    }

    /// Each machine must have the VM that it had before the restore. A Proxmox machine whose
    /// address claims are forgotten says so, and an administrator deletes it.
    async fn wait_vms_found(&self, backend: Backend, before: &[Object]) {
        let fleet = self.fleet;
        let api = &self.fleet.bed.api;
        let machines = fleet.bed.flavour.shape.machine();
        let lacks_claims = |machine: &Object| {
            let message = machine.message("InfrastructureReady");
            message.contains("none of its IPAddressClaims exists")
        };
        let living = self.churn.ledger.living();
        for Entry { name, .. } in living.iter().filter(|entry| entry.backend == backend) {
            let machine = api
                .wait(machines, name, |it| is_running(it) || lacks_claims(it))
                .await;
            let now = api.get(backend.machine(), name).await;
            let then = before.iter().find(|it| it.name() == name).unwrap();
            assert_eq!(now["spec"]["providerID"], then["spec"]["providerID"]);
            if lacks_claims(&machine) {
                println!("{name} has found its VM, and has lost its address claims");
                self.churn.delete(fleet, backend, machines, name).await;
            }
        }
    }

    async fn infrastructure_machines(&self) -> Vec<Object> {
        let api = &self.fleet.bed.api;
        let lists = Backend::ALL.map(|backend| api.list(backend.machine()));
        join_all(lists).await.concat()
    }

    /// Takes the machines that the backup lacks out of the ledger, and returns them as they were.
    async fn account_for_lost(&self, before: &[Object]) -> Vec<Object> {
        let bed = &self.fleet.bed;
        let restored = bed.api.names(bed.flavour.shape.machine()).await;
        let lost = self
            .churn
            .ledger
            .forget(|entry| !restored.contains(&entry.name));
        for backend in Backend::ALL {
            let has_lost = lost.iter().any(|entry| entry.backend == backend);
            assert!(has_lost, "the restore lost no machine of {backend:?}");
        }
        let is_lost = |machine: &&Object| lost.iter().any(|entry| entry.name == machine.name());
        before.iter().filter(is_lost).cloned().collect()
    }

    /// Allows a second VM, server or host where the first is gone or forgotten, and returns the
    /// Machines that users had deleted.
    async fn account_for_returned(&self) -> Vec<(Backend, String)> {
        let api = &self.fleet.bed.api;
        let ledger = &self.churn.ledger;
        let living = ledger.living();
        let mut returned = Vec::new();
        for backend in Backend::ALL {
            for machine in api.list(backend.machine()).await {
                let has_returned = !living.iter().any(|entry| entry.name == machine.name());
                let is_findable =
                    !has_returned && matches!(backend, Backend::CloudStack | Backend::Proxmox);
                if machine.text("/spec/providerID").is_empty() && !is_findable {
                    ledger.allow_another(machine.name());
                }
                returned.extend(has_returned.then(|| (backend, machine.name().into())));
            }
        }
        returned
    }

    /// A ByoHost may no longer show the state of its computer, unless a living machine has it.
    /// So an administrator resets the others by hand, and makes their objects like new ones.
    async fn clear_doubtful_hosts(&self) {
        let bed = &self.fleet.bed;
        let api = &self.fleet.bed.api;
        let living = self.churn.ledger.living().into_iter();
        let labels = Vec::from_iter(living.map(|it| format!("{}.{}", api.namespace(), it.name)));
        for agent in self.agents {
            let name = agent.name();
            let host = api.get(BYO_HOST, name).await;
            if labels.iter().any(|it| host.label(MACHINE_NAME) == Some(it)) {
                continue;
            }
            let blank = json!({"metadata": {"labels": null, "annotations": null}, "spec": null});
            api.patch(BYO_HOST, name, blank).await;
            let blank = json!({"machineRef": null, "conditions": null});
            api.patch_status(BYO_HOST, name, blank).await;
            agent.put_back().await;
            bed.workload().await.api.delete(NODE, name).await;
        }
    }

    /// The VMs that no machine has must be exactly those of the lost ones, running, and each with
    /// its machine's mark. By that, an administrator finds and removes them.
    async fn remove_orphans(&self, lost: &[Object]) {
        let clouds = &self.fleet.clouds;
        let machines = self.infrastructure_machines().await;
        let is_held = |id: &str| machines.iter().any(|it| it.text("/spec/providerID") == id);
        let mut orphans = BTreeSet::new();
        clouds.cloud.edit(|cloud| {
            for vm in cloud.vms.clone() {
                let id = format!("cloudstack:///{}", vm.id);
                if !is_held(&id) {
                    let mark = vm.details.get("capwasm.mark").cloned();
                    orphans.insert((id, mark, vm.state == cloudstack::VmState::Running));
                    cloud.remove_vm(&vm.id);
                }
            }
        });
        clouds.pve.edit(|dc| {
            for (vmid, guest) in dc.guests.clone() {
                let id = format!("proxmox://{}", guest.uuid().unwrap());
                if !is_held(&id) && ![TEMPLATE, FOREIGN_VM].contains(&vmid) {
                    let mark = guest
                        .get("description")
                        .and_then(|it| it.split_whitespace().last());
                    orphans.insert((id, mark.map(String::from), guest.power == Power::Running));
                    dc.guests.remove(&vmid);
                    let booted_with = guest.boots[0].iso.as_ref();
                    let iso = dc.isos.iter().position(|iso| Some(iso) == booted_with);
                    dc.isos
                        .remove(iso.expect("an orphan's ISO is left alone too"));
                }
            }
        });
        let clouds = [Backend::CloudStack, Backend::Proxmox].map(Backend::machine);
        let expected = lost
            .iter()
            .filter(|it| clouds.contains(&it.kind))
            .map(|machine| {
                let mark = machine.annotation(MARK).expect("a machine has a mark");
                (
                    machine.text("/spec/providerID").to_owned(),
                    Some(mark.to_owned()),
                    true,
                )
            });
        assert_eq!(orphans, expected.collect());
    }
}
