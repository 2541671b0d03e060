//! The calls for which the fake host reads and writes several objects: updates, addresses and Nodes.

use serde_json::Value;

use super::cluster::text;
use super::fake_pass::FakePass;
use crate::host::{Edit, Host, Query};
use crate::kube::{Kind, Node, Operator, Resource, path};
use crate::rules::address_claim::{ADDRESS, AddressRequest, CLAIM, GROUP, adoption, allocation};
use crate::rules::edit::{Update, merge_patch};
use crate::rules::node::{NodeSelector, wait_for_cluster};
use crate::{Code, Result};

const CLAIMS: Kind = Kind::new(GROUP, "v1beta2", CLAIM, "ipaddressclaims");
const ADDRESSES: Kind = Kind::new(GROUP, "v1beta2", ADDRESS, "ipaddresses");

impl FakePass {
    pub fn write_edit(&mut self, query: &Query, stored: &Value, edit: &Edit) -> Result<Value> {
        let update = Update::new(
            stored.clone(),
            merge_patch(stored, &edit.before, &edit.after),
            &Vec::from_iter(query.fields.iter().map(|field| path::keys(field))),
            query.subresource.clone(),
            query.resource_version.clone(),
        );
        let mut update = update.map_err(|stop| self.stopped(stop))?;
        while let Some(step) = update.next_step() {
            let query = Query {
                fields: Vec::new(),
                subresource: step.subresource,
                uid: query.uid.clone().or(step.uid),
                resource_version: step.version,
                ..query.clone()
            };
            update.written(self.patch(&query, &step.patch)?);
        }
        Ok(update.result())
    }

    pub fn allocation(&mut self, request: &AddressRequest) -> Result<Option<Value>> {
        let subject = self.subject.clone();
        let query = self.query_in_subjects_namespace(CLAIMS, request.claim_name(&subject));
        let claim = if let Some(claim) = self.get(&query)? {
            match adoption(&claim, &subject) {
                Some(patch) => self.patch(&query, &patch)?,
                None => claim,
            }
        } else {
            let machine = self.context("Machine", &["spec.providerID".to_owned()]);
            let has_id = machine.is_some_and(|it| it["spec"]["providerID"].is_string());
            let new = request.new_claim(&subject, has_id || subject["status"]["ready"] == true);
            match new.map_err(|stop| self.stopped(stop))? {
                Some(new) => self.create(&query, &new)?,
                None => return Ok(None),
            }
        };
        let name = request.address_name(&claim, &subject);
        let name = name.map_err(|stop| self.stopped(stop))?;
        let address = self.get(&self.query_in_subjects_namespace(ADDRESSES, name))?;
        let found = allocation(&claim, address.as_ref());
        found.map(Some).map_err(|stop| self.stopped(stop))
    }

    pub fn identify_node(&mut self, selector: &NodeSelector, id: &str) -> Result<()> {
        selector.check(id).map_err(|stop| self.stopped(stop))?;
        let named = |name: &str| Query {
            name: Some(name.to_owned()),
            ..nodes()
        };
        let found = match selector {
            NodeSelector::Name(name) => self.get(&named(name)).map(Vec::from_iter),
            NodeSelector::Labels(labels) => {
                let filters = labels.clone().into_iter();
                let query = Query {
                    label_filters: filters.map(|(k, v)| (k, Operator::In, vec![v])).collect(),
                    ..nodes()
                };
                self.list(&query).map(|(items, _)| items)
            }
        };
        let found = match found {
            Err(error) if error.code() == Some(Code::NotSent) => {
                let wait = wait_for_cluster(&self.subject, &error.to_string());
                self.report.backend_unavailable |= wait.is_none();
                return Err(wait.map_or(error, |wait| self.stopped(wait)));
            }
            found => found?,
        };
        let patch = selector.patch(&found, id);
        if let Some((node, patch)) = patch.map_err(|stop| self.stopped(stop))? {
            self.patch(&named(text(&node["metadata"]["name"])), &patch)?;
        }
        Ok(())
    }
}

fn nodes() -> Query {
    Query {
        workload: true,
        fields: vec!["spec.providerID".to_owned()],
        ..Query::new(Node::KIND)
    }
}
