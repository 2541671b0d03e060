//! Checks that the credentials still lead to the Proxmox installation that has a cluster's VMs.
//!
//! Each machine records its installation. A cluster has no record of its own and relies on those of
//! its machines, so a cluster without VMs can be pointed at any installation.

use capwasm_sdk::kube::{Api, Metadata, Object, Operator, escape_key};
use capwasm_sdk::{Error, Result, pass};

use crate::api::Proxmox;
use crate::kinds::{ProxmoxCluster, ProxmoxMachine};
use crate::{locations, settings};

/// The annotation in which the host stores the value given to `pass::set_backend`.
const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/backend";

pub fn annotation_field() -> String {
    format!("metadata.annotations.{}", escape_key(ANNOTATION))
}

/// Whether a machine records this installation.
pub fn is_recorded_on(machine: &Metadata, api: &Proxmox) -> bool {
    machine.annotations.get(ANNOTATION) == Some(&api.installation)
}

/// Reports an error as an outage that says nothing about the VM, so a ready machine stays ready.
pub fn unavailable(error: Error) -> Error {
    pass::report_backend_unavailable();
    if let Ok(delay) = settings::long_period() {
        pass::requeue_after(delay);
    }
    error
}

/// Fails if the cluster's VMs are recorded on another installation. Otherwise it returns whether
/// any VM is recorded on this one.
pub fn check_cluster(cluster: &Object<ProxmoxCluster>, api: &Proxmox) -> Result<bool> {
    let with_vms =
        locations::machines(cluster).where_field("spec.providerID", Operator::Exists, &[]);
    let path = annotation_field();
    if with_vms.clone().field(&path, &*api.installation).any()? {
        return Ok(true);
    }
    let recorded = with_vms.with_annotation(ANNOTATION).names_only().limit(1);
    let Some(name) = recorded.list()?.pop().map(|it| it.metadata.name) else {
        return Ok(false);
    };
    let message = format!(
        "{} is not the Proxmox that has the VM of ProxmoxMachine {name}; correct the \
         credentials, or if that Proxmox is gone permanently or has a new root certificate, remove \
         the annotation {ANNOTATION} from all of the cluster's ProxmoxMachines",
        api.credentials.url
    );
    Err(unavailable(Error::new("WrongBackend", message)))
}

/// Selects the cluster's machines that record no installation.
pub fn machines_without_record(cluster: &Object<ProxmoxCluster>) -> Api<ProxmoxMachine> {
    locations::machines(cluster).without_annotation(ANNOTATION)
}

/// Returns the error for a VM that was not found, when no record confirms this installation.
pub fn unconfirmed(api: &Proxmox, vm: &str) -> Error {
    let message = format!(
        "{vm} has not been found at {}, and nothing records which Proxmox it was made on; check \
         the credentials, and delete its Machine if it is really gone",
        api.credentials.url
    );
    unavailable(Error::new("UnconfirmedBackend", message))
}
