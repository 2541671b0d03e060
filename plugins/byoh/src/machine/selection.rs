//! Which hosts a machine asks for.
//!
//! A host gets its machine's bootstrap data, so its owner's offer is not enough: the machine
//! must name the host's namespace. It does so in its selector, since upstream's templates have
//! room for no other field, and for no metadata.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Api, LabelSelector, Object, Operator};
use capwasm_sdk::{Error, Result, pass};
use serde_json::Value;

use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys};

pub struct Selection {
    /// The selector without [`keys::NAMESPACE`].
    labels: LabelSelector,
    home: String,
    /// None stands for every namespace.
    pub namespaces: Option<BTreeSet<String>>,
}

impl Selection {
    pub fn of(machine: &Object<ByoMachine>) -> Result<Self> {
        let mut labels = machine.spec.selector.clone().unwrap_or_default();
        let one = labels.match_labels.remove(keys::NAMESPACE);
        let mut named = one.map(|namespace| BTreeSet::from([namespace]));
        let tests = &mut labels.match_expressions;
        for test in tests.extract_if(.., |test| test.key == keys::NAMESPACE) {
            if test.operator != "In" || test.values.is_empty() {
                let message = format!(
                    "the selector for {} needs the operator In and the names of namespaces",
                    keys::NAMESPACE
                );
                return Err(Error::no_retry("InvalidSelector", message));
            }
            let mut listed = BTreeSet::from_iter(test.values);
            listed.retain(|it| named.as_ref().is_none_or(|named| named.contains(it)));
            named = Some(listed);
        }
        let home = machine.metadata.namespace.clone();
        if named.is_none() && !pass::settings::<Settings>()?.cross_namespace {
            named = Some(BTreeSet::from([home.clone()]));
        }
        Ok(Self {
            labels,
            home,
            namespaces: named,
        })
    }

    pub fn includes(&self, namespace: &str) -> bool {
        let namespaces = self.namespaces.as_ref();
        namespaces.is_none_or(|namespaces| namespaces.contains(namespace))
    }

    pub fn stays_at_home(&self) -> bool {
        let namespaces = self.namespaces.as_ref();
        namespaces.is_some_and(|namespaces| namespaces.iter().eq([&self.home]))
    }

    /// Narrows `hosts` to those that the machine asks for and may have: first those of its own
    /// namespace, and then those that others share with it.
    pub fn pools(&self, hosts: Api<ByoHost>) -> Result<Vec<Api<ByoHost>>> {
        let hosts = hosts.selector(&self.labels)?;
        let shared = hosts.clone().all_namespaces().only_shared();
        let mut pools = Vec::from_iter(self.includes(&self.home).then_some(hosts));
        let Some(namespaces) = &self.namespaces else {
            pools.push(shared);
            return Ok(pools);
        };
        let others = namespaces.iter().filter(|it| **it != self.home);
        let others = Vec::from_iter(others.cloned().map(Value::from));
        if !others.is_empty() {
            pools.push(shared.where_field("metadata.namespace", Operator::In, &others));
        }
        Ok(pools)
    }
}
