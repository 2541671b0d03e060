//! Where each of a provider's results goes in the installed CRD.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::controller_spec::Role;
use super::schema::Shape;
use crate::kube::error::{CallResult, Code};
pub use crate::kube::metadata::provider_id;
use crate::util::merge_patch::{self, at, setting};
use crate::util::text::shorten;

const READY: &[&str] = &["status", "ready"];
const PROVISIONED: &[&str] = &["status", "initialization", "provisioned"];
pub const PROVIDER_ID: &[&str] = &["spec", "providerID"];
const FAILURE_DOMAINS: &[&str] = &["status", "failureDomains"];

/// What the Cluster API contract asks a provider to report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum ContractResult {
    Provisioned,
    ProviderId(String),
    /// Each a type and an address.
    Addresses(Vec<(String, String)>),
    FailureDomain(String),
    ControlPlaneEndpoint {
        host: String,
        port: u16,
    },
    FailureDomains(Vec<FailureDomain>),
    TerminalFailure {
        reason: String,
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomain {
    pub name: String,
    pub control_plane: bool,
    pub attributes: Vec<(String, String)>,
}

pub const ADDRESS_TYPES: [&str; 5] = [
    "Hostname",
    "InternalIP",
    "ExternalIP",
    "InternalDNS",
    "ExternalDNS",
];

/// The merge patch that reports `result` on `subject`.
pub fn patch_for(
    result: ContractResult,
    role: Role,
    shape: &Shape,
    subject: &Value,
) -> CallResult<Value> {
    let invalid = |message: &str| Err(Code::Invalid.because(message));
    let optional = |fields: &[(&[&str], Value)]| {
        let kept = (fields.iter()).filter(|(path, _)| shape.schema.kept(path).is_some());
        combine(kept.map(|(path, value)| setting(path, value.clone())))
    };
    Ok(match result {
        ContractResult::Provisioned => {
            if role == Role::InfraMachine && provider_id(subject).is_none() {
                return invalid("a machine needs a provider ID before it is provisioned");
            }
            combine(provisioned_fields(shape).map(|path| setting(path, true)))
        }
        ContractResult::ProviderId(id) if (1..=512).contains(&id.chars().count()) => {
            setting(PROVIDER_ID, id)
        }
        ContractResult::ProviderId(_) => return invalid("a provider ID has 1 to 512 characters"),
        ContractResult::Addresses(addresses) => {
            let mut types = addresses.iter().map(|(type_, _)| type_.as_str());
            if let Some(unknown) = types.find(|type_| !ADDRESS_TYPES.contains(type_)) {
                let known = ADDRESS_TYPES.join(", ");
                return invalid(&format!("the address type {unknown:?} is none of {known}"));
            }
            let list = (addresses.iter()).map(|(t, a)| json!({"type": t, "address": a}));
            optional(&[(&["status", "addresses"], unless_empty(list.collect()))])
        }
        ContractResult::FailureDomain(name) => optional(&[
            (&["spec", "failureDomain"], name.as_str().into()),
            (&["status", "failureDomain"], name.as_str().into()),
        ]),
        ContractResult::ControlPlaneEndpoint { host, port } => {
            json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": port}}})
        }
        ContractResult::FailureDomains(domains) => {
            // As a difference, so that a map also loses the domains that are gone.
            let before = json!({"failureDomains": at(subject, FAILURE_DOMAINS)});
            let after = json!({"failureDomains": failure_domains(domains, shape)});
            optional_section("status", merge_patch::diff(&before, &after))
        }
        ContractResult::TerminalFailure { reason, message } => optional(&[
            (&["status", "failureReason"], shorten(reason, 256).into()),
            (&["status", "failureMessage"], message.into()),
        ]),
    })
}

/// The merge patch that undoes a terminal failure which is not yet stored.
pub fn without_new_failure(stored: &Value) -> Value {
    let fields = ["failureReason", "failureMessage"].map(|field| ["status", field]);
    let restored = fields.map(|path| (path[1].to_owned(), at(stored, &path).clone()));
    json!({"status": Map::from_iter(restored)})
}

pub fn is_provisioned(subject: &Value) -> bool {
    [READY, PROVISIONED].iter().any(|f| at(subject, f) == true)
}

/// Undoes any change in `wanted` that would take back a `stored` success.
pub fn keep_provisioned(stored: &Value, wanted: &mut Value) {
    for path in [READY, PROVISIONED] {
        if at(stored, path) == true {
            merge_patch::apply(wanted, &setting(path, true));
        }
    }
}

/// Supplies a required `ready`, without which no other status could be stored.
pub fn default_ready(shape: &Shape, wanted: &mut Value) {
    let status = shape.schema.declared(&["status"]);
    if status.is_some_and(|status| status.requires("ready"))
        && wanted["status"].is_object()
        && at(wanted, READY).is_null()
    {
        wanted["status"]["ready"] = false.into();
    }
}

/// Each field that the CRD declares or promises. One that is promised but would be
/// dropped is included, so that staging it reports the broken CRD.
fn provisioned_fields(shape: &Shape) -> impl Iterator<Item = &'static [&'static str]> {
    let new = shape.v1beta2 || shape.schema.declared(PROVISIONED).is_some();
    let old = !new
        || shape.schema.declared(READY).is_some()
        || (shape.v1beta1 && shape.schema.kept(READY).is_some());
    (old.then_some(READY).into_iter()).chain(new.then_some(PROVISIONED))
}

fn failure_domains(mut domains: Vec<FailureDomain>, shape: &Shape) -> Value {
    domains.sort_by(|a, b| a.name.cmp(&b.name));
    let declared = shape.schema.declared(FAILURE_DOMAINS);
    let as_list = declared.map_or(shape.v1beta2, |schema| schema.is_array());
    let entries = domains.into_iter().map(|domain| {
        let mut entry = json!({"controlPlane": domain.control_plane});
        for (key, value) in domain.attributes {
            entry["attributes"][key] = value.into();
        }
        if as_list {
            entry["name"] = domain.name.as_str().into();
        }
        (domain.name, entry)
    });
    unless_empty(match as_list {
        true => entries.map(|(_, entry)| entry).collect(),
        false => entries.collect::<Map<_, _>>().into(),
    })
}

/// The v1beta2 schemas refuse empty lists.
fn unless_empty(value: Value) -> Value {
    if value == json!([]) || value == json!({}) {
        Value::Null
    } else {
        value
    }
}

fn optional_section(name: &str, section: Map<String, Value>) -> Value {
    match section.is_empty() {
        true => json!({}),
        false => setting(&[name], section),
    }
}

/// Joins patches of different fields, keeping their nulls.
fn combine(patches: impl Iterator<Item = Value>) -> Value {
    fn join(into: &mut Value, patch: Value) {
        match patch {
            Value::Object(fields) => (fields.into_iter()).for_each(|(k, v)| join(&mut into[k], v)),
            leaf => *into = leaf,
        }
    }
    let mut combined = json!({});
    patches.for_each(|patch| join(&mut combined, patch));
    combined
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::metadata::{CONTRACT_V1BETA1 as OLD, CONTRACT_V1BETA2 as NEW};
    use crate::capi::schema::tests::shape;

    fn status_patch(result: ContractResult, shape: &Shape, subject: Value) -> Value {
        patch_for(result, Role::InfraCluster, shape, &subject).unwrap()["status"].take()
    }

    #[test]
    fn provisioned_goes_to_each_field_that_the_crd_has() {
        let initialization = json!({"properties": {"provisioned": {}}});
        let done = json!({"provisioned": true});
        for (contracts, status, expected) in [
            (&[OLD][..], json!({"ready": {}}), json!({"ready": true})),
            (
                &[OLD, NEW],
                json!({"initialization": initialization}),
                json!({"initialization": done}),
            ),
            (
                &[OLD, NEW],
                json!({"ready": {}, "initialization": initialization}),
                json!({"ready": true, "initialization": done}),
            ),
        ] {
            let shape = shape(contracts, json!({}), status);
            let patch = status_patch(ContractResult::Provisioned, &shape, json!({}));
            assert_eq!(patch, expected);
        }
    }

    #[test]
    fn a_machine_is_not_provisioned_without_a_provider_id() {
        let shape = shape(&[OLD], json!({}), json!({"ready": {}}));
        let provision = |subject| {
            patch_for(
                ContractResult::Provisioned,
                Role::InfraMachine,
                &shape,
                subject,
            )
        };
        let (without, with) = (json!({}), json!({"spec": {"providerID": "a://b"}}));
        assert!(provision(&without).is_err());
        assert!(provision(&with).is_ok());
    }

    #[test]
    fn failure_domains_are_a_map_or_a_sorted_list_as_the_crd_says() {
        let domains = || {
            let domain = |name: &str| FailureDomain {
                name: name.into(),
                control_plane: true,
                attributes: vec![],
            };
            ContractResult::FailureDomains(vec![domain("b"), domain("a")])
        };
        let stored = json!({"status": {"failureDomains": {"b": {"controlPlane": true}, "z": {}}}});
        let map = shape(&[OLD], json!({}), json!({"failureDomains": {}}));
        assert_eq!(
            status_patch(domains(), &map, stored),
            json!({"failureDomains": {"a": {"controlPlane": true}, "z": null}})
        );
        let list = json!({"failureDomains": {"type": "array"}});
        assert_eq!(
            status_patch(domains(), &shape(&[NEW], json!({}), list), json!({})),
            json!({"failureDomains": [
                {"name": "a", "controlPlane": true}, {"name": "b", "controlPlane": true},
            ]})
        );
    }

    #[test]
    fn optional_results_are_left_out_where_the_crd_lacks_them() {
        let addresses = || ContractResult::Addresses(vec![]);
        let without = shape(&[OLD], json!({}), json!({}));
        let with = shape(&[OLD], json!({}), json!({"addresses": {}}));
        assert_eq!(status_patch(addresses(), &without, json!({})), Value::Null);
        let cleared = json!({"addresses": null});
        assert_eq!(status_patch(addresses(), &with, json!({})), cleared);
    }
}
