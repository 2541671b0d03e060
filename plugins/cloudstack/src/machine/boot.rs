//! Waits until a deployed VM runs, and then hands it to the load balancer and to its checker.

use capwasm_sdk::capi::MACHINE;
use capwasm_sdk::kube::{Api, Object, Resource};
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::EventType::{Normal, Warning};
use capwasm_sdk::runtime::event;

use super::{PlacedMachine, adopt, delete_machine, deployment, edit, instance, ownership};
use crate::checker::node_timeout;
use crate::cloud::response_types::Vm;
use crate::cloud::{self, Call, Cloud};
use crate::jobs::{self, Last};
use crate::kinds::{Checker, MachineStatus};
use crate::{account_check, mark, mirror, settings};

impl PlacedMachine<'_> {
    /// Takes the next missing step for a machine that has recorded its VM.
    pub fn boot(&self) -> Result<Progress<Instance>> {
        let instance = ready!(self.running_instance()?);
        mirror::add_vm(
            self.metadata,
            self.spec.vm_id(),
            self.is_control_plane(),
            &self.placement.clusters.infra,
            &self.placement.domain,
        )?;
        Ok(Done(instance))
    }

    fn running_instance(&self) -> Result<Progress<Instance>> {
        let id = self.spec.vm_id();
        let domain = &self.placement.domain;
        let rule = self.balancer_rule();
        let has_checker = adopt_checker(id, self.metadata)?;
        if rule.is_none()
            && has_checker
            && let Some(status) = self.settled_status()?
        {
            if cloud::borrows_keys(domain)? {
                // Read the Secret so that the machine reports it if the owner stops sharing it.
                domain.spec.acs_endpoint.read()?;
            }
            return Ok(self.instance(&status));
        }

        let cloud = Cloud::of(domain)?;
        let job = jobs::follow(self.metadata, id, &cloud)?;
        let instance = ready!(self.wait_until_running(&cloud, job.clone())?);
        // The steps below may wait, and the next member of the rule needs a provisioned sibling.
        instance.clone().publish()?;
        // A member of the rule is listed before its job has succeeded.
        ready!(job);
        if let Some(rule) = rule {
            ready!(self.join_balancer(ready!(rule), &cloud)?);
        }
        if !has_checker {
            create_checker(id)?;
        }
        Ok(Done(instance))
    }

    /// Returns the status if the machine is ready and has proven that it owns its VM. From then on,
    /// only the checker polls the VM.
    fn settled_status(&self) -> Result<Option<MachineStatus>> {
        let status = edit(|machine| Ok(machine.status.clone()))?;
        let is_settled = status.ready
            && !status.instance_state.is_empty()
            && account_check::was_recorded(self.metadata)
            && !jobs::has_operation(self.metadata);
        Ok(is_settled.then_some(status))
    }

    /// Returns the instance if the VM is running, and otherwise records a warning event.
    fn instance(&self, status: &MachineStatus) -> Progress<Instance> {
        if let Progress::Waiting(wait) = instance::running(self.spec.vm_id(), status) {
            event(Warning, &status.instance_state, wait.message());
            return Progress::Waiting(wait);
        }
        let provider_id = match &*self.spec.provider_id {
            "" => ownership::provider_id(self.spec.vm_id()),
            recorded => recorded.to_owned(),
        };
        let instance = Instance::new(provider_id).failure_domain(&self.placement.domain.spec.name);
        let ips = status.addresses.iter().map(|it| &it.address);
        Done(ips.fold(instance, Instance::internal_ip))
    }

    /// Records the VM's state. If its deployment has ended in `Error`, this deletes the Machine,
    /// and if that has left it stopped, this starts it.
    fn wait_until_running(&self, cloud: &Cloud, job: Progress<Last>) -> Result<Progress<Instance>> {
        let vm = self.confirmed_vm(cloud).inspect_err(|error| {
            if !mark::is_refusal(error) {
                pass::report_backend_unavailable();
            }
        })?;
        let failure = match &job {
            Done(last) if !vm.as_ref().is_some_and(Vm::is_running) => {
                last.failure(&deployment::step(self.metadata))
            }
            _ => None,
        };
        let failure = failure.inspect(deployment::report);
        let status = edit(|machine| {
            instance::record(&mut machine.status, vm.as_ref());
            Ok(machine.status.clone())
        })?;

        if status.instance_state == "Error" && !status.ready && self.has_never_run()? {
            ready!(job);
            let message = "CloudStackMachine VM in error state. Deleting associated Machine";
            event(Warning, "Error", message);
            let cause = failure.map_or("the VM is in the state Error".into(), |it| it.to_string());
            return delete_machine(&self.owner, "InstanceFailed", cause);
        }
        // A restart of the management server cancels the job that starts a new VM.
        if status.instance_state == "Stopped"
            && !status.ready
            && failure.is_none()
            && let Done(last) = &job
            && self.has_never_run()?
        {
            ready!(last.wait_for_effect()?);
            let call = Call::new("startVirtualMachine").with("id", self.spec.vm_id());
            return jobs::start_repeatable(cloud, "start the VM", &call);
        }
        let instance = self.instance(&status);
        if matches!(instance, Progress::Waiting(_)) {
            pass::requeue_after(settings::poll_period()?);
            return failure.map_or(Ok(instance), Err);
        }
        if !status.ready {
            ready!(job);
            if node_timeout::timeout()?.is_some() && self.has_never_run()? {
                node_timeout::start()?;
            }
            event(Normal, "Running", "Machine instance is Running...");
        }
        Ok(instance)
    }

    /// Returns the machine's VM, or `None` once CloudStack has confirmed that it is gone.
    fn confirmed_vm(&self, cloud: &Cloud) -> Result<Option<Vm>> {
        let vm = ownership::recorded(self.spec.vm_id(), self.metadata, cloud)?;
        if vm.is_none() {
            account_check::confirm(self.metadata, cloud)?;
            instance::confirm_gone(self.spec.vm_id(), cloud)?;
        }
        Ok(vm)
    }

    /// Whether the VM has never run, according to the live Machine. A Machine gets its provider ID
    /// once its VM has run, and keeps it through a move or a restore, which lose every status.
    fn has_never_run(&self) -> Result<bool> {
        let owner = &self.owner.metadata;
        let fields = ["spec.providerID", "status.nodeRef.name"];
        let machines = Api::untyped(MACHINE).live().fields(fields);
        Ok(machines.get(&owner.name)?.is_some_and(|now| {
            let is_unset = |path: &&str| now.field(path).is_none_or(|value| value == "");
            now.metadata.uid == owner.uid && fields.iter().all(is_unset)
        }))
    }
}

/// Returns whether the VM has a checker, and makes the machine its owner if a restore has dropped
/// the reference. The checker needs it to find its machine and to be garbage-collected.
pub fn adopt_checker(id: &str, machine: &Metadata) -> Result<bool> {
    let checkers =
        Api::untyped(Checker::KIND).fields(["metadata.labels", "metadata.ownerReferences"]);
    let Some(mut checker) = checkers.get(&id.to_lowercase())? else {
        return Ok(false);
    };
    let owners = &checker.metadata.owner_references;
    if !owners.iter().any(|owner| owner.uid == machine.uid) {
        adopt(&mut checker.metadata)?;
        checkers.update(&mut checker)?;
    }
    Ok(true)
}

fn create_checker(id: &str) -> Result<()> {
    let reason = "Machine State Checker";
    let mut checker = Object::new(id.to_lowercase(), Checker::default());
    id.clone_into(&mut checker.spec.instance_id);
    adopt(&mut checker.metadata)?;
    if let Err(error) = Api::new().create_if_absent(&checker) {
        let message = "error encountered when creating CloudStackMachineStateChecker";
        event(Warning, reason, message);
        return Err(error.context(message));
    }
    event(Normal, reason, "CloudStackMachineStateChecker created");
    Ok(())
}
