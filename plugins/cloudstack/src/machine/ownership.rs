//! Decides which VM belongs to a machine. A matching name does not prove ownership.

use std::time::Duration;

use capwasm_sdk::capi;
use capwasm_sdk::kube::Api;
use capwasm_sdk::operation::Operation;
use capwasm_sdk::prelude::*;

use super::{deployment, destruction, edit, instance};
use crate::cloud::Cloud;
use crate::cloud::lookup::same_name;
use crate::cloud::response_types::{self, Vm};
use crate::jobs::{self, Note};
use crate::kinds::{CloudStackMachine, MachineSpec, Reference};
use crate::names::PROVIDER_ID_PREFIX;
use crate::{account_check, mark};

/// How much older than its recorded call an unmarked VM can be. The call's time was renewed when it
/// failed, up to two minutes later, and the clocks may be five minutes apart.
const MAX_TIME_BEFORE_CALL: Duration = secs(7 * 60);
/// How much newer than its recorded call an unmarked VM can be. After that, the call's signature has
/// expired by the server's own clock.
const MAX_TIME_AFTER_CALL: Duration = crate::cloud::SIGNATURE_LIFETIME;

pub fn provider_id(instance_id: &str) -> String {
    format!("{PROVIDER_ID_PREFIX}{}", instance_id.to_lowercase())
}

impl MachineSpec {
    /// Returns the VM's ID from the instance ID or else the provider ID. Either one prevents a
    /// second VM. The result is empty if the machine has recorded none.
    pub(super) fn vm_id(&self) -> &str {
        match self.provider_id.strip_prefix(PROVIDER_ID_PREFIX) {
            Some(id) if self.instance_id.is_empty() => id,
            _ => &self.instance_id,
        }
    }
}

/// Fills in the instance ID from the provider ID, or the reverse.
///
/// The host enforces a single holder only for the provider ID, so call this before using the VM.
pub fn complete_ids(spec: &MachineSpec, machine: &Metadata) -> Result<()> {
    let id = spec.vm_id();
    if id.is_empty() || (!spec.instance_id.is_empty() && !spec.provider_id.is_empty()) {
        return Ok(());
    }
    if spec.provider_id.is_empty() {
        check_no_older_machine(id, machine)?;
        pass::set_provider_id(provider_id(id))?;
    }
    edit(|machine| {
        id.clone_into(&mut machine.spec.instance_id);
        machine.save()
    })
}

/// Fails if an older machine names the same VM by its instance ID alone.
fn check_no_older_machine(id: &str, machine: &Metadata) -> Result<()> {
    let rank = |object: &Metadata| (object.creation_timestamp.clone(), object.key());
    let others = Api::<CloudStackMachine>::new()
        .all_namespaces()
        .field("spec.instanceID", id)
        .fields(["metadata.creationTimestamp", "spec.providerID"]);
    for other in others.list()? {
        if other.spec.provider_id.is_empty() && rank(&other.metadata) < rank(machine) {
            let owner = if other.metadata.namespace == machine.namespace {
                format!("CloudStackMachine {}", other.metadata.key())
            } else {
                "another namespace".to_owned()
            };
            let message = format!("the VM {id} belongs to {owner}");
            return Err(Error::new(mark::NOT_OWNER, message));
        }
    }
    Ok(())
}

/// Records a VM on the machine. The caller must have proven that the machine owns it.
pub fn record(id: &str, cloud: &Cloud) -> Result<()> {
    pass::set_provider_id(provider_id(id))?;
    edit(|machine| {
        id.clone_into(&mut machine.spec.instance_id);
        "Success".clone_into(&mut machine.status.status);
        account_check::record(&mut machine.metadata, cloud)
    })
}

/// Returns the VM whose ID the machine records, if CloudStack lists it. It fails if the VM belongs
/// to someone else.
pub fn recorded(id: &str, machine: &Metadata, cloud: &Cloud) -> Result<Option<Vm>> {
    let vm: Option<Vm> = cloud.get(id)?;
    if let Some(vm) = &vm {
        check(vm, &format!("the VM {}", vm.id))?;
        if cloud.has_borrowed_keys && vm.mark().is_none() {
            check_no_owner_elsewhere(machine, vm)?;
        }
        edit(|machine| account_check::record(&mut machine.metadata, cloud))?;
    }
    Ok(vm)
}

/// Records a VM that the machine has deployed but not recorded, and returns whether there is one. It
/// fails if the only VM with the machine's name on the network belongs to someone else.
///
/// It first destroys what refused deployments have left, which are VMs in `Error` on no network.
pub fn recover(spec: &MachineSpec, machine: &Metadata, cloud: &Cloud) -> Result<Progress<bool>> {
    let destroyer = cloud.with_secret_keys();
    let last = ready!(jobs::follow(machine, "", &destroyer)?);
    let step = deployment::step(machine);
    let call = last.of(&step);
    let name = &machine.name;
    let mut vms: Vec<Vm> = cloud.all(cloud.in_zone::<Vm>().with("name", name))?;
    vms.retain(|vm| same_name(&vm.name, name) && !vm.is_destroyed());
    let mark = pass::mark()?.text;
    let is_left = |vm: &&Vm| vm.state == "Error" && vm.nic.is_empty() && vm.mark() == Some(&mark);
    if let Some(left) = vms.iter().find(is_left) {
        // Another operation would end the hold on the deployment.
        ready!(last.wait_for_effect()?);
        if !machine.is_deleting() {
            ready!(operation::check(&step)?);
        }
        return destruction::destroy(&left.id, "", &destroyer, &last);
    }
    vms.retain(|vm| vm.is_on(&cloud.domain.zone.network.id));
    if vms.is_empty() && call.is_some() {
        instance::confirm_none_named(name, cloud)?;
        // The server may have started to return empty lists since the backend was confirmed.
        account_check::confirm(machine, cloud)?;
    }

    let mut refusal = None;
    for vm in vms {
        // Otherwise a forged operation would give the machine any VM that its author can describe.
        let existed_at = |time| response_types::existed_at(machine, time);
        let is_plausible = !cloud.has_borrowed_keys || vm.created_at().is_some_and(existed_at);
        // The ID of an unmarked VM proves ownership, so show it only to users who could look it up.
        let proof = if is_plausible && call.is_some_and(|it| created(it, &vm, spec, machine)) {
            Ok(())
        } else if cloud.has_borrowed_keys || vm.mark().is_some() {
            check(&vm, &format!("the VM {name}"))
        } else {
            check(&vm, &format!("the VM {name} ({})", vm.id))
        };
        match proof {
            Ok(()) => return record(&vm.id, cloud).map(|()| Done(true)),
            Err(error) if mark::is_refusal(&error) => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    refusal.map_or(Ok(Done(false)), Err)
}

fn check(vm: &Vm, what: &str) -> Result<()> {
    pass::check_owner(what, vm.mark(), Some(&provider_id(&vm.id)))
}

/// Fails if a machine of another namespace has a better claim to an unmarked VM. The host compares
/// provider IDs only within one recorded backend, which users can edit. They cannot edit a name or
/// an age, so the machine with the VM's name wins, and then the older machine.
fn check_no_owner_elsewhere(own: &Metadata, vm: &Vm) -> Result<()> {
    let rank = |it: &Metadata| {
        let has_other_name = !same_name(&it.name, &vm.name);
        (has_other_name, it.creation_timestamp.clone())
    };
    let others = Api::<CloudStackMachine>::new()
        .field("spec.providerID", provider_id(&vm.id))
        .fields(["metadata.creationTimestamp", "metadata.annotations"]);
    for other in mark::with_other_marks(others)? {
        if other.metadata.namespace != own.namespace && rank(&other.metadata) < rank(own) {
            let message = format!("the VM {} belongs to another namespace", vm.id);
            return Err(Error::new(mark::NOT_OWNER, message));
        }
    }
    Ok(())
}

/// Whether a deploy call of an earlier release, which set no mark, created this VM. That release
/// deployed only while the network had no VM with the name.
fn created(call: &Operation, vm: &Vm, spec: &MachineSpec, machine: &Metadata) -> bool {
    let note = Note::of(Some(call));
    if !note.unmarked || vm.mark().is_some() {
        return false;
    }
    if let Some(id) = note.id {
        return id == vm.id;
    }
    let sent = call.started();
    let window = sent.saturating_sub(MAX_TIME_BEFORE_CALL)..=sent + MAX_TIME_AFTER_CALL;
    let owner = machine.owner(&capi::MACHINE);
    let is = |wanted: &Reference, id: &str, name: &str| match &*wanted.id {
        "" => same_name(&wanted.name, name),
        wanted => wanted.eq_ignore_ascii_case(id),
    };
    vm.created_at().is_some_and(|time| window.contains(&time))
        && owner.is_none_or(|owner| owner.name == vm.displayname)
        && is(&spec.template, &vm.templateid, &vm.templatename)
        && is(
            &spec.offering,
            &vm.serviceofferingid,
            &vm.serviceofferingname,
        )
}

#[cfg(test)]
mod tests {
    use capwasm_sdk::kube::Object;
    use serde_json::{Value, json};

    use super::*;

    /// 2030-01-01T00:00:00Z, in milliseconds.
    const SENT: u64 = 1_893_456_000_000;

    fn merged<T: serde::de::DeserializeOwned>(mut base: Value, changes: &Value) -> T {
        for (key, value) in changes.as_object().unwrap() {
            base[key] = value.clone();
        }
        serde_json::from_value(base).unwrap()
    }

    #[test]
    fn an_unmarked_deployment_proves_only_a_vm_that_fits_it() {
        let mut machine = Object::new("web", CloudStackMachine::default());
        machine.spec.offering.name = "Small".into();
        machine.spec.template.id = "t1".into();
        let owner = json!([{
            "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "name": "m", "uid": "1",
        }]);
        machine.metadata.owner_references = serde_json::from_value(owner).unwrap();
        let fitting = json!({
            "id": "v1", "name": "web", "displayname": "m", "created": "2030-01-01T05:30:01+0530",
            "templateid": "t1", "serviceofferingname": "small",
        });
        for (call, vm, is_proven) in [
            (json!({}), json!({}), true),
            (
                json!({}),
                json!({"created": "2029-12-31T16:09:00-0800"}),
                true,
            ),
            (json!({"id": "v1"}), json!({"created": ""}), true),
            (json!({"id": "v2"}), json!({}), false),
            (json!({"unmarked": false}), json!({}), false),
            (
                json!({}),
                json!({"details": {mark::VM_DETAIL: "a/b/1"}}),
                false,
            ),
            (
                json!({}),
                json!({"created": "2029-12-31T23:52:00+0000"}),
                false,
            ),
            (
                json!({}),
                json!({"created": "2030-01-01T00:10:01+0000"}),
                false,
            ),
            (json!({}), json!({"created": "soon"}), false),
            (json!({}), json!({"displayname": "web"}), false),
            (json!({}), json!({"templateid": "t2"}), false),
            (json!({}), json!({"serviceofferingname": "Large"}), false),
        ] {
            let note: Value = merged(json!({"unmarked": true}), &call);
            let mut operation = Operation::new("deploy VM web", None, Duration::from_millis(SENT));
            operation.data = Some(note.to_string());
            let found: Vm = merged(fitting.clone(), &vm);
            assert_eq!(
                created(&operation, &found, &machine.spec, &machine.metadata),
                is_proven,
                "{call} {vm}"
            );
        }
    }
}
