//! Turns a machine's selector into queries for hosts.
//!
//! A host receives its machine's bootstrap data, so it is not enough that its owner shares it: the
//! machine must also name the host's namespace. It does so in its selector, since upstream's
//! templates have room for no other field, and for no metadata.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, LabelSelector, Object, Operator};
use capwasm_sdk::{Error, Result, pass};
use serde_json::Value;

use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys};

/// The labels and namespaces of the hosts that a machine asks for.
pub struct Selection {
    /// The selector without [`keys::SELECTOR_NAMESPACE`].
    labels: LabelSelector,
    own_namespace: String,
    /// The namespaces to take hosts from. `None` means all of them.
    pub namespaces: Option<BTreeSet<String>>,
}

impl Selection {
    pub fn of(machine: &Object<ByoMachine>) -> Result<Self> {
        let mut labels = machine.spec.selector.clone().unwrap_or_default();
        let single = labels.match_labels.remove(keys::SELECTOR_NAMESPACE);
        let mut named = single.map(|namespace| BTreeSet::from([namespace]));
        let requirements = &mut labels.match_expressions;
        for requirement in requirements.extract_if(.., |requirement| {
            requirement.key == keys::SELECTOR_NAMESPACE
        }) {
            if requirement.operator != "In" || requirement.values.is_empty() {
                let message = format!(
                    "the selector for {} needs the operator In and the names of namespaces",
                    keys::SELECTOR_NAMESPACE
                );
                return Err(Error::no_retry("InvalidSelector", message));
            }
            let mut listed = BTreeSet::from_iter(requirement.values);
            listed.retain(|it| named.as_ref().is_none_or(|named| named.contains(it)));
            named = Some(listed);
        }
        let own_namespace = machine.metadata.namespace.clone();
        if named.is_none() && !pass::settings::<Settings>()?.cross_namespace {
            named = Some(BTreeSet::from([own_namespace.clone()]));
        }
        Ok(Self {
            labels,
            own_namespace,
            namespaces: named,
        })
    }

    pub fn includes(&self, namespace: &str) -> bool {
        let namespaces = self.namespaces.as_ref();
        namespaces.is_none_or(|namespaces| namespaces.contains(namespace))
    }

    pub fn is_own_namespace_only(&self) -> bool {
        let namespaces = self.namespaces.as_ref();
        namespaces.is_some_and(|namespaces| namespaces.iter().eq([&self.own_namespace]))
    }

    /// Narrows `hosts` to those that the machine asks for and may have: first those of its own
    /// namespace, and then those that others share with it.
    pub fn pools(&self, hosts: Api<ByoHost>) -> Result<Vec<Api<ByoHost>>> {
        let hosts = hosts.selector(&self.labels)?;
        let shared = hosts.clone().all_namespaces().only_shared();
        let mut pools = Vec::from_iter(self.includes(&self.own_namespace).then_some(hosts));
        let Some(namespaces) = &self.namespaces else {
            pools.push(shared);
            return Ok(pools);
        };
        let others = namespaces.iter().filter(|it| **it != self.own_namespace);
        let others = Vec::from_iter(others.cloned().map(Value::from));
        if !others.is_empty() {
            pools.push(shared.where_field("metadata.namespace", Operator::In, &others));
        }
        Ok(pools)
    }
}
