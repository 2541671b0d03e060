//! Enforces ValidatingAdmissionPolicies. A policy takes effect as soon as its binding is stored.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    expression::Scope,
    json::Json,
    kinds::{ADMISSION_GROUP, NAMESPACES, POLICIES, POLICY_BINDINGS},
    selector::matches_labels,
    state::State,
    status::{Result, Status},
    write::Write,
};

/// One write, as the policies see it.
struct Admission<'a> {
    write: &'a Write<'a>,
    operation: &'static str,
    name: &'a str,
    object: Option<&'a Value>,
    old: Option<&'a Value>,
    namespace: Option<&'a Value>,
}

/// The validation that failed, and its message.
type Denial<'a> = (&'a Value, String);

impl State {
    /// Checks a write against every bound policy. A create has no `old`, and a delete no `object`.
    pub fn admit(&self, write: &Write, object: Option<&Value>, old: Option<&Value>) -> Result<()> {
        if write.resource.group == ADMISSION_GROUP {
            return Ok(());
        }
        let admission = Admission {
            write,
            operation: match (object, old) {
                (_, None) => "CREATE",
                (None, _) => "DELETE",
                _ => "UPDATE",
            },
            name: object.or(old).map_or("", Json::name),
            object,
            old,
            namespace: self
                .store
                .get(NAMESPACES, "", write.namespace)
                .map(|it| &**it),
        };
        for binding in self.store.list(POLICY_BINDINGS) {
            let Some(policy) = self
                .store
                .get(POLICIES, "", binding["spec"]["policyName"].text())
            else {
                continue;
            };
            if !admission.matches(&policy["spec"]["matchConstraints"])
                || !admission.matches(&binding["spec"]["matchResources"])
            {
                continue;
            }
            if !policy["spec"]["paramKind"].is_null()
                || policy["spec"]["failurePolicy"] != "Fail"
                || binding["spec"]["validationActions"] != json!(["Deny"])
            {
                return Err(Status::unsupported(format!("the policy {}", policy.name())));
            }
            let mut scope = admission.scope();
            scope.bind_authorizer(self.permissions(write.user));
            if let Some((validation, message)) = evaluate(&policy["spec"], scope)? {
                let why = format!(
                    "ValidatingAdmissionPolicy '{}' with binding '{}' denied request: {message}",
                    policy.name(),
                    binding.name()
                );
                let status = Status::forbidden(&write.resource.id(), admission.name, why);
                return Err(match validation["reason"].text() {
                    "Forbidden" => status,
                    "Invalid" | "" => status.with_code(422, "Invalid"),
                    other => Status::unsupported(format!("denials with the reason {other}")),
                });
            }
        }
        Ok(())
    }
}

impl Admission<'_> {
    /// Whether the write falls under a policy's `matchConstraints` or a binding's `matchResources`.
    fn matches(&self, criteria: &Value) -> bool {
        let rules = criteria["resourceRules"].items();
        let excluded = criteria["excludeResourceRules"].items();
        let mut objects = self.object.into_iter().chain(self.old);
        (rules.is_empty() || rules.iter().any(|rule| self.matches_rule(rule)))
            && !excluded.iter().any(|rule| self.matches_rule(rule))
            && self
                .namespace
                .is_none_or(|it| matches_labels(&criteria["namespaceSelector"], it))
            && objects.any(|object| matches_labels(&criteria["objectSelector"], object))
    }

    /// Versions are not compared: by default a rule covers every version of its resources.
    fn matches_rule(&self, rule: &Value) -> bool {
        let resource = self.write.resource;
        let lists = |field: &str, value: &str| rule[field].has(value) || rule[field].has("*");
        let subresource = if self.write.is_status { "status" } else { "" };
        let matches_resource = |pattern: &str| {
            let (plural, sub) = pattern.split_once('/').unwrap_or((pattern, ""));
            ["*", &resource.plural].contains(&plural) && ["*", subresource].contains(&sub)
        };
        let scope = if resource.namespaced {
            "Namespaced"
        } else {
            "Cluster"
        };
        lists("operations", self.operation)
            && lists("apiGroups", &resource.group)
            && rule["resources"].texts().any(matches_resource)
            && ["*", scope].contains(&rule["scope"].text())
            && (rule["resourceNames"].items().is_empty() || rule["resourceNames"].has(self.name))
    }

    fn scope(&self) -> Scope {
        let user = self.write.user;
        let mut scope = Scope::new();
        scope.bind("object", self.object.unwrap_or(&Value::Null));
        scope.bind("oldObject", self.old.unwrap_or(&Value::Null));
        scope.bind("namespaceObject", self.namespace.unwrap_or(&Value::Null));
        let request = json!({
            "operation": self.operation, "name": self.name, "namespace": self.write.namespace,
            "userInfo": {"username": user.name, "groups": user.groups},
        });
        scope.bind("request", &request);
        scope
    }
}

/// Returns the first validation of the policy that denies the write.
fn evaluate(policy: &Value, mut scope: Scope) -> Result<Option<Denial<'_>>> {
    for condition in policy["matchConditions"].items() {
        match scope.evaluate(condition["expression"].text())? {
            Ok(cel::Value::Bool(true)) => {}
            Ok(_) => return Ok(None),
            Err(error) => return Ok(Some((&Value::Null, error))),
        }
    }
    let mut variables = HashMap::new();
    for variable in policy["variables"].items() {
        // A variable that cannot be evaluated stays unset, and fails the validations that use it.
        if let Ok(value) = scope.evaluate(variable["expression"].text())? {
            variables.insert(variable["name"].text(), value);
        }
        scope.bind_value("variables", variables.clone().into());
    }
    for validation in policy["validations"].items() {
        let expression = validation["expression"].text();
        match scope.evaluate(expression)? {
            Ok(cel::Value::Bool(true)) => continue,
            Ok(_) => {}
            Err(error) => return Ok(Some((&Value::Null, error))),
        }
        let computed = validation["messageExpression"].as_str();
        let computed = computed.map(|source| scope.evaluate(source)).transpose()?;
        let message = match (computed, validation["message"].as_str()) {
            (Some(Ok(cel::Value::String(message))), _) => message.to_string(),
            (_, Some(message)) => message.into(),
            _ => format!("failed expression: {expression}"),
        };
        return Ok(Some((validation, message)));
    }
    Ok(None)
}
