//! Hosts whose computer may still be the Node of a machine that has lost them.
//!
//! After a move or a restore, an agent registers its host anew and free. A claim would have the
//! agent reset a running Node. But any tenant can write [`keys::HOST`] and [`keys::HOST_LOST`], so
//! those labels count only in a namespace that could take the host anyway.

use capwasm_sdk::kube::{Api, Kind, LabelSelector, Object, Operator};
use capwasm_sdk::{Result, pass};
use serde_json::Value;

use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys};

const NAMESPACES: Kind = Kind::new("", "v1", "Namespace", "namespaces").cluster_scoped();

/// Whether a machine names this unclaimed host. It need not have had a pass since it lost it.
pub fn is_named_by_machine(host: &Object<ByoHost>) -> Result<bool> {
    let name = keys::label_value(&host.metadata.name);
    let record = keys::annotation_path(keys::HOST_NAMESPACE);
    // A manifest that is applied again without its provider ID still has the label.
    let holders = Api::new()
        .label(keys::HOST, &name)
        .where_field("spec.providerID", Operator::Exists, &[])
        .where_field("spec.providerID", Operator::NotIn, &["".into()])
        .field(&record, host.metadata.namespace.as_str());
    let losers = Api::new().label(keys::HOST_LOST, &name);
    Ok(could_take(holders, host)? || could_take(losers, host)?)
}

/// Whether one of the machines is in a namespace that the host is open to.
fn could_take(machines: Api<ByoMachine>, host: &Object<ByoHost>) -> Result<bool> {
    let namespace = &host.metadata.namespace;
    if pass::settings::<Settings>()?.cross_namespace {
        return machines.all_namespaces().any();
    }
    if machines.clone().namespace(namespace).any()? {
        return Ok(true);
    }
    let mut borrowers = machines.all_namespaces();
    let allowed = allowed_namespaces(host)?;
    if allowed.is_empty() {
        return Ok(false);
    }
    if !allowed.contains(&"*".into()) {
        borrowers = borrowers.where_field("metadata.namespace", Operator::In, &allowed);
    }
    // A machine that had its host in another namespace means a namesake of this one.
    let record = keys::annotation_path(keys::HOST_NAMESPACE);
    let recorded = borrowers.clone().field(&record, namespace.as_str());
    Ok(recorded.any()? || borrowers.without_annotation(keys::HOST_NAMESPACE).any()?)
}

/// The namespaces that the host's owner lists or selects, among which may be `*`. A query's
/// `only_shared` cannot say this, since it answers for the subject's namespace alone.
fn allowed_namespaces(host: &Object<ByoHost>) -> Result<Vec<Value>> {
    let annotations = &host.metadata.annotations;
    let listed = annotations.get(keys::ALLOWED_NAMESPACES).into_iter();
    let is_separator = |c: char| c == ',' || c == '\u{feff}' || c.is_whitespace();
    let listed = listed.flat_map(|list| list.split(is_separator));
    let mut allowed = Vec::from_iter(listed.filter(|it| !it.is_empty()).map(Value::from));

    let selector = annotations.get(keys::ALLOWED_SELECTOR);
    if let Some(Ok(selector)) = selector.map(|text| text.parse::<LabelSelector>()) {
        let namespaces = Api::untyped(NAMESPACES).names_only().selector(&selector)?;
        let selected = namespaces.list()?.into_iter();
        allowed.extend(selected.map(|namespace| Value::from(namespace.metadata.name)));
    }
    Ok(allowed)
}
