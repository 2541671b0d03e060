//! Protects a host whose computer may still be the Node of a machine that has lost its ByoHost.
//!
//! After a move or a restore, an agent registers its host again, as a free one. Claiming it would
//! make the agent reset a running Node. Machines name their hosts in the labels
//! [`keys::HOST_NAME`] and [`keys::HOST_LOST`]. Any tenant can write those, so they count only in
//! a namespace that could claim the host anyway.

use capwasm_sdk::kube::{Api, LabelSelector, Object, Operator};
use capwasm_sdk::{Result, pass};
use serde_json::Value;

use crate::kinds::{ByoHost, ByoMachine, NAMESPACES};
use crate::{Settings, keys};

/// Whether a machine names this unclaimed host as its own. This holds even before the machine has
/// had a pass and noticed the loss.
pub fn is_named_by_machine(host: &Object<ByoHost>) -> Result<bool> {
    let name = keys::label_value(&host.metadata.name);
    let host_namespace_path = keys::annotation_path(keys::HOST_NAMESPACE);
    // A manifest that is applied again without its provider ID still has the label.
    let holders = Api::new()
        .label(keys::HOST_NAME, &name)
        .where_field("spec.providerID", Operator::Exists, &[])
        .where_field("spec.providerID", Operator::NotIn, &["".into()])
        .field(&host_namespace_path, host.metadata.namespace.as_str());
    let without_host = Api::new().label(keys::HOST_LOST, &name);
    Ok(any_could_claim(holders, host)? || any_could_claim(without_host, host)?)
}

/// Whether one of the machines is in a namespace that the host is open to.
fn any_could_claim(machines: Api<ByoMachine>, host: &Object<ByoHost>) -> Result<bool> {
    let namespace = &host.metadata.namespace;
    if pass::settings::<Settings>()?.cross_namespace {
        return machines.all_namespaces().any();
    }
    if machines.clone().namespace(namespace).any()? {
        return Ok(true);
    }
    let mut in_other_namespaces = machines.all_namespaces();
    let allowed = allowed_namespaces(host)?;
    if allowed.is_empty() {
        return Ok(false);
    }
    if !allowed.contains(&"*".into()) {
        in_other_namespaces =
            in_other_namespaces.where_field("metadata.namespace", Operator::In, &allowed);
    }
    // A machine that records another namespace for its host means another host of the same name.
    let host_namespace_path = keys::annotation_path(keys::HOST_NAMESPACE);
    let recorded = in_other_namespaces
        .clone()
        .field(&host_namespace_path, namespace.as_str());
    Ok(recorded.any()?
        || in_other_namespaces
            .without_annotation(keys::HOST_NAMESPACE)
            .any()?)
}

/// Returns the namespaces that the host's owner lists or selects, which may include `*`. A query
/// with `only_shared` cannot replace this, since it answers for the subject's namespace alone.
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
