//! Decides which VM belongs to a machine. A matching name does not prove ownership.

use std::time::Duration;

use capwasm_sdk::kube::{Api, Metadata, Object};
use capwasm_sdk::{Error, Result, Subject, capi, pass, secs};

use super::{deployment, instance};
use crate::cloud::Cloud;
use crate::cloud::lookup::same_name;
use crate::cloud::response_types::{self, Vm};
use crate::journal::{self, Entry};
use crate::kinds::{CloudStackMachine, FailureDomainSpec, Reference};
use crate::names::PROVIDER_ID_PREFIX;
use crate::{account_check, mark};

/// How much older than its journal entry a deployed VM can be. The entry is renewed when the call
/// fails, up to two minutes later, and the clocks may be five minutes apart.
const MAX_TIME_BEFORE_CALL: Duration = secs(7 * 60);
/// How much newer than its journal entry a deployed VM can be. After that, the call's signature has
/// expired by the server's own clock.
const MAX_TIME_AFTER_CALL: Duration = crate::cloud::SIGNATURE_LIFETIME;

pub fn provider_id(instance_id: &str) -> String {
    format!("{PROVIDER_ID_PREFIX}{}", instance_id.to_lowercase())
}

/// Fills in the instance ID from the provider ID, or the reverse. Either one prevents a second VM.
///
/// The host enforces a single holder only for the provider ID, so call this before anything else.
pub fn complete_ids(machine: &mut Subject<CloudStackMachine>) -> Result<()> {
    let spec = &mut machine.spec;
    if let ("", Some(id)) = (
        &*spec.instance_id,
        spec.provider_id.strip_prefix(PROVIDER_ID_PREFIX),
    ) {
        spec.instance_id = id.to_owned();
    }
    if spec.instance_id.is_empty() || !spec.provider_id.is_empty() {
        return Ok(());
    }
    check_no_older_machine(machine)?;
    pass::set_provider_id(provider_id(&machine.spec.instance_id))?;
    machine.save()
}

/// Fails if an older machine names the same VM by its instance ID alone.
fn check_no_older_machine(machine: &Object<CloudStackMachine>) -> Result<()> {
    let id = &machine.spec.instance_id;
    let rank = |object: &Metadata| (object.creation_timestamp.clone(), object.key());
    let others = Api::<CloudStackMachine>::new()
        .all_namespaces()
        .field("spec.instanceID", &**id)
        .fields(["metadata.creationTimestamp", "spec.providerID"]);
    for other in others.list()? {
        if other.spec.provider_id.is_empty() && rank(&other.metadata) < rank(&machine.metadata) {
            let owner = if other.metadata.namespace == machine.metadata.namespace {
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
pub fn adopt(machine: &mut Subject<CloudStackMachine>, id: &str, cloud: &Cloud) -> Result<()> {
    pass::set_provider_id(provider_id(id))?;
    id.clone_into(&mut machine.spec.instance_id);
    account_check::record(&mut machine.metadata, cloud)
}

/// Returns the VM whose ID the machine records, if CloudStack lists it. It fails if the VM belongs
/// to someone else.
pub fn recorded(machine: &mut Subject<CloudStackMachine>, cloud: &Cloud) -> Result<Option<Vm>> {
    let vm: Option<Vm> = cloud.get(&machine.spec.instance_id)?;
    if let Some(vm) = &vm {
        check(vm, &format!("the VM {}", vm.id))?;
        if cloud.has_borrowed_keys && vm.mark().is_none() {
            check_no_owner_elsewhere(machine, vm)?;
        }
        account_check::record(&mut machine.metadata, cloud)?;
    }
    Ok(vm)
}

/// Looks for a VM that the machine has deployed but not recorded. It fails if the only VM with its
/// name on the network belongs to someone else.
///
/// Call it before opening the journal, which drops an old call.
pub fn search(
    machine: &Object<CloudStackMachine>,
    domain: &FailureDomainSpec,
    cloud: &Cloud,
) -> Result<Option<Vm>> {
    let name = &machine.metadata.name;
    let call = journal::entry_for(&machine.metadata, &deployment::step(machine))?;
    if call.is_some() {
        account_check::confirm(&machine.metadata, cloud)?;
    }
    let query = cloud
        .query::<Vm>()
        .with("name", name)
        .with("zoneid", &domain.zone.id)
        .with("networkid", &domain.zone.network.id);
    let mut vms: Vec<Vm> = cloud.all(query)?;
    vms.retain(|vm| same_name(&vm.name, name) && !vm.is_destroyed());
    if vms.is_empty() && call.is_some() {
        instance::confirm_none_named(name, cloud)?;
        // The server may have started to return empty lists since the first check.
        account_check::confirm(&machine.metadata, cloud)?;
    }

    let mut refusal = None;
    for vm in vms {
        // Otherwise a forged journal entry would give the machine any VM that its author can
        // describe.
        let existed_at = |time| response_types::existed_at(&machine.metadata, time);
        let is_plausible = !cloud.has_borrowed_keys || vm.created_at().is_some_and(existed_at);
        if is_plausible
            && call
                .as_ref()
                .is_some_and(|call| was_created_by(call, &vm, machine))
        {
            return Ok(Some(vm));
        }
        // The ID of an unmarked VM proves ownership, so show it only to users who could look it up.
        let what = if cloud.has_borrowed_keys || vm.mark().is_some() {
            format!("the VM {name}")
        } else {
            format!("the VM {name} ({})", vm.id)
        };
        match check(&vm, &what) {
            Ok(()) => return Ok(Some(vm)),
            Err(error) if mark::is_refusal(&error) => refusal = Some(error),
            Err(error) => return Err(error),
        }
    }
    refusal.map_or(Ok(None), Err)
}

fn check(vm: &Vm, what: &str) -> Result<()> {
    pass::check_owner(what, vm.mark(), Some(&provider_id(&vm.id)))
}

/// Fails if a machine of another namespace has a better claim to an unmarked VM. The host compares
/// provider IDs only within one recorded backend, which users can edit. They cannot edit a name or
/// an age, so the machine with the VM's name wins, and then the older machine.
fn check_no_owner_elsewhere(machine: &Object<CloudStackMachine>, vm: &Vm) -> Result<()> {
    let own = &machine.metadata;
    let rank = |it: &Metadata| {
        (
            !same_name(&it.name, &vm.name),
            it.creation_timestamp.clone(),
        )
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

/// Whether this VM came from a deploy call of an earlier release, which set no mark. That release
/// deployed only while the network had no VM with the name.
fn was_created_by(call: &Entry, vm: &Vm, machine: &Object<CloudStackMachine>) -> bool {
    if call.marks || vm.mark().is_some() {
        return false;
    }
    if let Some(id) = &call.id {
        return *id == vm.id;
    }
    let sent = call.sent_at();
    let window = sent.saturating_sub(MAX_TIME_BEFORE_CALL)..=sent + MAX_TIME_AFTER_CALL;
    let owner = machine.metadata.owner(&capi::MACHINE);
    let is = |wanted: &Reference, id: &str, name: &str| match &*wanted.id {
        "" => same_name(&wanted.name, name),
        wanted => wanted.eq_ignore_ascii_case(id),
    };
    let spec = &machine.spec;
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
            (json!({"marks": true}), json!({}), false),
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
            let entry: Entry = merged(json!({"sent": SENT}), &call);
            let found: Vm = merged(fitting.clone(), &vm);
            assert_eq!(
                was_created_by(&entry, &found, &machine),
                is_proven,
                "{call} {vm}"
            );
        }
    }
}
