//! Turns a provider's results into patches of the fields that the installed CRD has.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::controller_spec::Role;
use super::schema::ServedKind;
use crate::kube::metadata::provider_id;
use crate::kube::{CallResult, Code};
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
    /// Pairs of an address type and an address.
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
    served_kind: &ServedKind,
    subject: &Value,
) -> CallResult<Value> {
    let invalid = |message: &str| Err(Code::Invalid.because(message));
    let optional = |fields: &[(&[&str], Value)]| {
        let is_kept = |(path, _): &&(&[&str], Value)| served_kind.schema.kept(path).is_some();
        setting_all(fields.iter().filter(is_kept).cloned())
    };
    Ok(match result {
        ContractResult::Provisioned => {
            if role == Role::InfraMachine && provider_id(subject).is_none() {
                return invalid("a machine needs a provider ID before it is provisioned");
            }
            setting_all(provisioned_fields(served_kind).map(|path| (path, true.into())))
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
            let entry = |(type_, address)| json!({"type": type_, "address": address});
            let list = addresses.into_iter().map(entry);
            optional(&[(&["status", "addresses"], null_if_empty(list.collect()))])
        }
        ContractResult::FailureDomain(name) => optional(&[
            (&["spec", "failureDomain"], name.as_str().into()),
            (&["status", "failureDomain"], name.as_str().into()),
        ]),
        ContractResult::ControlPlaneEndpoint { host, port } => {
            json!({"spec": {"controlPlaneEndpoint": {"host": host, "port": port}}})
        }
        ContractResult::FailureDomains(domains) => {
            // A diff also removes the domains that are gone from a map.
            let before = setting(FAILURE_DOMAINS, at(subject, FAILURE_DOMAINS).clone());
            let after = setting(FAILURE_DOMAINS, failure_domains(domains, served_kind));
            merge_patch::diff(&before, &after).into()
        }
        ContractResult::TerminalFailure { reason, message } => optional(&[
            (&["status", "failureReason"], shorten(reason, 256).into()),
            (&["status", "failureMessage"], message.into()),
        ]),
    })
}

/// The merge patch that undoes a terminal failure which is not yet stored.
pub fn without_new_failure(stored: &Value) -> Value {
    json!({"status": {
        "failureReason": stored["status"]["failureReason"],
        "failureMessage": stored["status"]["failureMessage"],
    }})
}

pub fn is_provisioned(subject: &Value) -> bool {
    [READY, PROVISIONED].iter().any(|f| at(subject, f) == true)
}

/// Undoes any change in `wanted` that would make a provisioned subject unprovisioned.
pub fn keep_provisioned(stored: &Value, wanted: &mut Value) {
    for path in [READY, PROVISIONED] {
        if at(stored, path) == true {
            merge_patch::apply(wanted, &setting(path, true));
        }
    }
}

/// Supplies a required `ready`, without which no other status could be stored.
pub fn default_ready(served_kind: &ServedKind, wanted: &mut Value) {
    let status = served_kind.schema.declared(&["status"]);
    if status.is_some_and(|status| status.requires("ready"))
        && wanted["status"].is_object()
        && at(wanted, READY).is_null()
    {
        wanted["status"]["ready"] = false.into();
    }
}

/// The fields for "provisioned" that the CRD declares, or that its contract labels require. A
/// required field is included even if the schema lacks it, so that staging reports the broken CRD.
fn provisioned_fields(served_kind: &ServedKind) -> impl Iterator<Item = &'static [&'static str]> {
    let new = served_kind.v1beta2 || served_kind.schema.declared(PROVISIONED).is_some();
    let old = !new
        || served_kind.schema.declared(READY).is_some()
        || (served_kind.v1beta1 && served_kind.schema.kept(READY).is_some());
    let fields = [old.then_some(READY), new.then_some(PROVISIONED)];
    fields.into_iter().flatten()
}

fn failure_domains(mut domains: Vec<FailureDomain>, served_kind: &ServedKind) -> Value {
    domains.sort_by(|a, b| a.name.cmp(&b.name));
    let declared = served_kind.schema.declared(FAILURE_DOMAINS);
    let as_list = declared.map_or(served_kind.v1beta2, |schema| schema.is_array);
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
    null_if_empty(if as_list {
        entries.map(|(_, entry)| entry).collect()
    } else {
        entries.collect::<Map<_, _>>().into()
    })
}

/// The v1beta2 schemas refuse empty lists.
fn null_if_empty(value: Value) -> Value {
    if value == json!([]) || value == json!({}) {
        Value::Null
    } else {
        value
    }
}

/// Returns a patch that sets each field, even to null.
fn setting_all<'a>(fields: impl Iterator<Item = (&'a [&'a str], Value)>) -> Value {
    let mut patch = json!({});
    for (path, value) in fields {
        *path.iter().fold(&mut patch, |parent, key| &mut parent[key]) = value;
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::metadata::{CONTRACT_V1BETA1 as OLD, CONTRACT_V1BETA2 as NEW};
    use crate::capi::schema::tests::served_kind;

    fn status_patch(result: ContractResult, served_kind: &ServedKind, subject: Value) -> Value {
        patch_for(result, Role::InfraCluster, served_kind, &subject).unwrap()["status"].take()
    }

    #[test]
    fn provisioned_goes_to_each_field_that_the_crd_has() {
        let initialization = json!({"properties": {"provisioned": {}}});
        let done = json!({"provisioned": true});
        let patch = |contracts, status| {
            let served_kind = served_kind(contracts, json!({}), status);
            status_patch(ContractResult::Provisioned, &served_kind, json!({}))
        };
        assert_eq!(patch(&[OLD], json!({"ready": {}})), json!({"ready": true}));
        let new = patch(&[OLD, NEW], json!({"initialization": initialization}));
        assert_eq!(new, json!({"initialization": done}));
        let both = json!({"ready": {}, "initialization": initialization});
        let both = patch(&[OLD, NEW], both);
        assert_eq!(both, json!({"ready": true, "initialization": done}));
    }

    #[test]
    fn a_machine_is_not_provisioned_without_a_valid_provider_id() {
        let served_kind = served_kind(&[OLD], json!({}), json!({"ready": {}}));
        let report =
            |result, subject| patch_for(result, Role::InfraMachine, &served_kind, &subject);
        let invalid_ids = [String::new(), "x".repeat(513)].map(ContractResult::ProviderId);
        for result in invalid_ids.into_iter().chain([ContractResult::Provisioned]) {
            assert_eq!(report(result, json!({})).unwrap_err().code, Code::Invalid);
        }
        let with_id = json!({"spec": {"providerID": "a://b"}});
        assert!(report(ContractResult::Provisioned, with_id).is_ok());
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
        let map = served_kind(&[OLD], json!({}), json!({"failureDomains": {}}));
        let expected = json!({"failureDomains": {"a": {"controlPlane": true}, "z": null}});
        assert_eq!(status_patch(domains(), &map, stored), expected);
        let list = json!({"failureDomains": {"type": "array"}});
        let list = served_kind(&[NEW], json!({}), list);
        let sorted = ["a", "b"].map(|name| json!({"name": name, "controlPlane": true}));
        let expected = json!({"failureDomains": sorted});
        assert_eq!(status_patch(domains(), &list, json!({})), expected);
    }

    #[test]
    fn optional_results_are_left_out_where_the_crd_lacks_them() {
        let addresses = || ContractResult::Addresses(vec![]);
        let without = served_kind(&[OLD], json!({}), json!({}));
        let with = served_kind(&[OLD], json!({}), json!({"addresses": {}}));
        assert_eq!(status_patch(addresses(), &without, json!({})), Value::Null);
        let cleared = json!({"addresses": null});
        assert_eq!(status_patch(addresses(), &with, json!({})), cleared);
    }
}
