//! Reserves the name of a registered host for its namespace.
//!
//! An agent's certificate names no namespace. Without a reservation, root on one host could
//! register that name in another team's namespace, and receive the bootstrap data of that team's
//! next machine. A reservation outlasts its ByoHost, as the certificate does.
//!
//! The plugin `byoh-enrolment` creates reservations too, and the two must create the same objects.

use capwasm_sdk::kube::{Api, Kind, Object, Resource};
use capwasm_sdk::{Result, pass};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Settings;
use crate::kinds::ByoHost;

const POLICY: &str = "capwasm-byoh-reserved-names";
/// The label of a reservation. Its value is the namespace.
const RESERVED_FOR: &str = "byoh.capwasm.cluster.x-k8s.io/reserved-for";
/// A Namespace with the label `<this prefix>/<namespace>` also accepts the host names that are
/// reserved for `<namespace>`.
const ACCEPTS_HOSTS_OF: &str = "hosts-of.byoh.capwasm.cluster.x-k8s.io";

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

/// Reserves the host's name once its agent has reported a network. The admission policy lets no
/// tenant write that field, so a ByoHost that a tenant has created by hand reserves nothing.
pub fn reserve_name(host: &Object<ByoHost>) -> Result<()> {
    if host.status.network.is_empty() || pass::settings::<Settings>()?.cross_namespace {
        return Ok(());
    }
    let name = &host.metadata.name;
    let namespace = &host.metadata.namespace;
    let reservations = Api::<Reservation>::new().fields(["metadata.uid"]);
    if reservations.get(&name_for(name))?.is_none() {
        let created = reservations.create_if_absent(&reservation(name, namespace));
        created.map_err(|error| error.context("cannot reserve the host's name"))?;
    }
    Ok(())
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
