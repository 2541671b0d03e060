//! Which VM is a machine's, and what the machine records of it.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Error, Result, runtime, time};

use crate::cloud::Cloud;
use crate::cloud::items::Vm;
use crate::cloud::lookup::choose;
use crate::kinds::{Address, CloudStackMachine, FailureDomainSpec};
use crate::names::PROVIDER_ID_PREFIX;

/// Whose VM it is, so that other keys in the Secret do not make it seem gone.
const OWNER: &str = "cloudstack.capwasm.cluster.x-k8s.io/vm-owner";

pub enum Search {
    Found(Vm),
    /// The CloudStackMachine of this description has the VM on record.
    Taken(String),
    Nothing,
}

/// Either of the two IDs gives the other, and rules out a second VM.
pub fn restore_id(machine: &mut CloudStackMachine) {
    let spec = &mut machine.spec;
    if let ("", Some(id)) = (
        &*spec.instance_id,
        spec.provider_id.strip_prefix(PROVIDER_ID_PREFIX),
    ) {
        spec.instance_id = id.to_owned();
    }
    if spec.provider_id.is_empty() && !spec.instance_id.is_empty() {
        spec.provider_id = format!("{PROVIDER_ID_PREFIX}{}", spec.instance_id);
    }
}

pub fn adopt(machine: &mut Object<CloudStackMachine>, id: &str, cloud: &Cloud) {
    id.clone_into(&mut machine.spec.instance_id);
    restore_id(machine);
    note_owner(machine, cloud);
}

pub fn note_owner(machine: &mut Object<CloudStackMachine>, cloud: &Cloud) {
    let annotations = &mut machine.metadata.annotations;
    annotations.insert(OWNER.to_owned(), cloud.identity.owner());
}

/// The VM that the machine has on record, or none if that is gone.
pub fn recorded(machine: &mut Object<CloudStackMachine>, cloud: &Cloud) -> Result<Option<Vm>> {
    if let Some(vm) = cloud.get(&machine.spec.instance_id)? {
        note_owner(machine, cloud);
        return Ok(Some(vm));
    }
    let id = &machine.spec.instance_id;
    let now = cloud.identity.owner();
    match machine.metadata.annotations.get(OWNER) {
        Some(then) if *then != now => {
            let message = format!(
                "VM {id} belongs to {then}, and the credentials now lead to {now}; \
                 restore them, or remove the annotation {OWNER} if the VM is gone"
            );
            Err(Error::new("AccountChanged", message))
        }
        _ => Ok(None),
    }
}

/// Looks for a VM with the machine's name, on its failure domain's network.
pub fn search(
    machine: &Object<CloudStackMachine>,
    domain: &FailureDomainSpec,
    cloud: &Cloud,
) -> Result<Search> {
    let name = &machine.metadata.name;
    let query = (cloud.query::<Vm>())
        .with("name", name)
        .with("zoneid", &domain.zone.id)
        .with("networkid", &domain.zone.network.id);
    let mut vms: Vec<Vm> = cloud.all(query)?;
    vms.retain(|vm| !vm.is_destroyed());
    let Some(vm) = choose(vms, name, |_| true)? else {
        return Ok(Search::Nothing);
    };
    let holders = Api::<CloudStackMachine>::new()
        .all_namespaces()
        .field("spec.instanceID", &*vm.id);
    let mut holders = holders
        .names_only()
        .list()?
        .into_iter()
        .map(|holder| holder.metadata);
    Ok(
        match holders.find(|holder| holder.uid != machine.metadata.uid) {
            Some(by) => Search::Taken(format!("CloudStackMachine {}/{}", by.namespace, by.name)),
            None => Search::Found(vm),
        },
    )
}

pub fn is_recorded(machine: &CloudStackMachine, vm: &Vm) -> bool {
    machine.status.instance_state == vm.state && machine.status.addresses == addresses(vm)
}

pub fn record(machine: &mut CloudStackMachine, vm: &Vm) {
    let status = &mut machine.status;
    status.addresses = addresses(vm);
    // The deploy says so too, but a crash, a move or a restore loses that.
    if status.status.is_empty() {
        "Success".clone_into(&mut status.status);
    }
    if status.instance_state != vm.state {
        status.instance_state.clone_from(&vm.state);
        status.instance_state_last_updated = Some(time::format(runtime::now()));
    }
}

fn addresses(vm: &Vm) -> Vec<Address> {
    let ips = vm.nic.iter().filter_map(|nic| nic.ipaddress.clone());
    let address = |address| Address {
        type_: "InternalIP".to_owned(),
        address,
    };
    ips.filter(|ip| !ip.is_empty()).map(address).collect()
}
