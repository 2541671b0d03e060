//! Reserves the name of a new host for the namespace of its token, before it has a certificate.
//!
//! A certificate names no namespace, and cannot be revoked. So a name goes to the first namespace
//! that asks, and stays there until an administrator deletes its reservation.
//!
//! The plugin `byoh` ships the admission policy, and reserves the names of hosts that got their
//! certificates in another way. The two plugins must create the same objects.

use std::time::Duration;

use capwasm_sdk::kube::{Api, Kind, Object, Resource};
use capwasm_sdk::{Done, Progress, Result, poll, runtime, time};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kinds::ByoHost;
use crate::refusal;

const POLICY: &str = "capwasm-byoh-reserved-names";
/// The label of a reservation. Its value is the namespace.
const RESERVED_FOR: &str = "byoh.capwasm.cluster.x-k8s.io/reserved-for";
/// A Namespace with the label `<this prefix>/<namespace>` also accepts the host names that are
/// reserved for `<namespace>`.
const ACCEPTS_HOSTS_OF: &str = "hosts-of.byoh.capwasm.cluster.x-k8s.io";

/// The time after which a new reservation is certain to be enforced. An API server loads new
/// bindings once a second, and does not report when it has. A creation time is rounded down by up
/// to another second.
const TIME_TO_TAKE_EFFECT: Duration = Duration::from_secs(3);

/// A ValidatingAdmissionPolicyBinding of the policy that refuses ByoHosts.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Reservation {
    spec: Value,
}

impl Resource for Reservation {
    const KIND: Kind = Kind::new(
        "admissionregistration.k8s.io",
        "v1",
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
    )
    .cluster_scoped();
}

/// Reserves the name, and waits until only `namespace` can create a ByoHost of that name. Fails if
/// the name is reserved for another namespace.
///
/// A token that names no namespace, such as one that an administrator has made, reserves nothing
/// and cannot get a reserved name.
pub fn require(host: &str, namespace: Option<&str>) -> Result<Progress> {
    let found = match namespace {
        Some(namespace) => Some(get_or_create(host, namespace)?),
        None => reservations().get(&name_for(host))?,
    };
    let Some(found) = found else {
        return Ok(Done(()));
    };
    let metadata = &found.metadata;
    if namespace.is_none() || metadata.labels.get(RESERVED_FOR).map(String::as_str) != namespace {
        return Err(refusal::because(
            "NameReserved",
            format!(
                "the name {host} is reserved for another namespace; rename the host, or delete the \
                 ValidatingAdmissionPolicyBinding {} once no certificate of that name is in use",
                metadata.name
            ),
        ));
    }
    let created = metadata.creation_timestamp.as_deref();
    let created = created.map(time::parse).transpose()?.unwrap_or_default();
    let remaining = (created + TIME_TO_TAKE_EFFECT).saturating_sub(runtime::now());
    if remaining.is_zero() {
        return Ok(Done(()));
    }
    Ok(poll("ReservingName", remaining).because(format!("the name {host} is being reserved")))
}

/// Returns the name's reservation, which is for another namespace if that one asked first.
pub fn get_or_create(host: &str, namespace: &str) -> Result<Object<Reservation>> {
    match reservations().get(&name_for(host))? {
        Some(found) => Ok(found),
        None => reservations()
            .create(&reservation(host, namespace))
            .map_err(|error| error.context("cannot reserve the host's name")),
    }
}

fn reservations() -> Api<Reservation> {
    Api::new().fields(["metadata.labels", "metadata.creationTimestamp"])
}

fn name_for(host: &str) -> String {
    format!("{POLICY}.{host}")
}

fn reservation(host: &str, namespace: &str) -> Object<Reservation> {
    let other_namespaces = json!([
        {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]},
        {"key": format!("{ACCEPTS_HOSTS_OF}/{namespace}"), "operator": "DoesNotExist"},
    ]);
    let registration = json!({
        "apiGroups": [ByoHost::KIND.group()], "apiVersions": ["*"], "operations": ["CREATE"],
        "resources": ["byohosts"], "resourceNames": [host],
    });
    let spec = json!({
        "policyName": POLICY,
        "validationActions": ["Deny"],
        "matchResources": {
            "namespaceSelector": {"matchExpressions": other_namespaces},
            "resourceRules": [registration],
        },
    });
    let mut reservation = Object::new(name_for(host), Reservation { spec });
    let labels = &mut reservation.metadata.labels;
    labels.insert(RESERVED_FOR.to_owned(), namespace.to_owned());
    reservation
}
