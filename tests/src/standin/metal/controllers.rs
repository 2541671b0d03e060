//! The metal manager's controllers for Servers and ServerClasses.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{BINDING, SERVER_CLASS, State};
use crate::{Object, standin::driver::Result};

const FINALIZER: &str = "storage.finalizers.server.k8s.io";

impl State {
    pub(super) async fn reconcile_servers_and_classes(&self, servers: &[Arc<Object>]) {
        let classes = self.classes.all();
        self.driver
            .finish(
                servers
                    .iter()
                    .map(|server| self.reconcile_server(server))
                    .collect(),
            )
            .await;
        self.driver
            .finish(
                classes
                    .iter()
                    .map(|class| self.reconcile_class(class, servers))
                    .collect(),
            )
            .await;
        self.driver.finish(vec![self.ensure_class_any()]).await;
    }

    async fn reconcile_server(&self, server: &Object) -> Result {
        let mut is_bound = self.bindings.get("", server.name()).is_some();
        if is_bound != server.is("/status/inUse") || server.is_terminating() {
            is_bound = self.api.try_get(BINDING, server.name()).await?.is_some();
        }
        let is_clean = server.is("/status/isClean") && server.is("/spec/accepted") && !is_bound;
        let mut server = server.clone();
        if (is_bound, is_clean) != (server.is("/status/inUse"), server.is("/status/isClean")) {
            let status = json!({"inUse": is_bound, "isClean": is_clean});
            server = self
                .api
                .try_amend(&server, json!({"status": status}))
                .await?;
        }
        if !(server.is_terminating() && is_bound) {
            self.api
                .try_set_finalizer(&server, FINALIZER, !server.is_terminating())
                .await?;
        }
        Ok(())
    }

    async fn reconcile_class(&self, class: &Object, servers: &[Arc<Object>]) -> Result {
        let mut available = Vec::new();
        let mut in_use = Vec::new();
        for server in servers
            .iter()
            .filter(|s| s.is("/spec/accepted") && !s.is("/spec/cordoned"))
        {
            let Some(selected) = selects(class, server) else {
                return Ok(());
            };
            if selected && qualifies(class, server) {
                if server.is("/status/inUse") {
                    in_use.push(server.name());
                } else {
                    available.push(server.name());
                }
            }
        }
        let status = json!({"serversAvailable": available, "serversInUse": in_use});
        self.api
            .try_amend(class, json!({"status": status}))
            .await
            .map(drop)
    }

    async fn ensure_class_any(&self) -> Result {
        match self.classes.get("", "any") {
            None => self
                .api
                .try_create(SERVER_CLASS, "any", json!({"spec": {}}))
                .await
                .map(drop),
            Some(any)
                if any["spec"]["qualifiers"]
                    .as_object()
                    .is_some_and(|all| !all.is_empty()) =>
            {
                let qualifiers = json!({"hardware": null, "labelSelectors": null});
                self.api
                    .try_amend(&any, json!({"spec": {"qualifiers": qualifiers}}))
                    .await
                    .map(drop)
            }
            Some(_) => Ok(()),
        }
    }
}

/// Says whether a class's selector matches a Server. It returns `None` if the selector is invalid.
fn selects(class: &Object, server: &Object) -> Option<bool> {
    let mut selected =
        pairs(&class["spec"]["selector"]["matchLabels"]).all(|pair| has_label(server, pair));
    for expression in class.items("/spec/selector/matchExpressions") {
        let label = server.label(expression["key"].as_str()?);
        let values = expression["values"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let is_listed = label.is_some_and(|label| values.contains(&label.into()));
        selected &= match (expression["operator"].as_str()?, values.is_empty()) {
            ("In", false) => is_listed,
            ("NotIn", false) => !is_listed,
            ("Exists", true) => label.is_some(),
            ("DoesNotExist", true) => label.is_none(),
            _ => return None,
        };
    }
    Some(selected)
}

/// Says whether a Server passes a class's `qualifiers`.
fn qualifies(class: &Object, server: &Object) -> bool {
    let hardware = &server["spec"]["hardware"];
    let entries = class.items("/spec/qualifiers/hardware");
    let selectors = class.items("/spec/qualifiers/labelSelectors");
    (entries.is_empty()
        || hardware.is_object() && entries.iter().any(|entry| fits(entry, hardware)))
        && (selectors.is_empty()
            || selectors
                .iter()
                .flat_map(pairs)
                .any(|pair| has_label(server, pair)))
}

/// Says whether `actual` has every non-zero value of `wanted`.
fn fits(wanted: &Value, actual: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields.iter().all(|(key, value)| fits(value, &actual[key])),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .all(|(index, item)| actual.get(index).is_some_and(|at| fits(item, at))),
        _ => wanted == actual || [json!(null), json!(""), json!(0), json!(false)].contains(wanted),
    }
}

fn pairs(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn has_label(server: &Object, (key, value): (&String, &Value)) -> bool {
    server.label(key) == value.as_str()
}
