//! Role-based access control, and its guard against privilege escalation.

use serde_json::{Value, json};

use super::{User, users::MASTERS};
use crate::{
    json::Json,
    kinds::{CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS, ROLES},
    state::State,
    status::{Result, Status},
    store::Object,
    write::Write,
};

/// What a user wants to do. An empty namespace or name means all of them.
#[derive(Debug)]
pub struct Action<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// The plural, with the subresource after a slash if there is one.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// The roles that are bound to one user.
pub struct Permissions {
    is_master: bool,
    /// Each role with the namespace of its binding, which is empty for a ClusterRoleBinding.
    roles: Vec<(String, Object)>,
}

impl Permissions {
    pub fn allow(&self, action: &Action) -> bool {
        let any_parent = action
            .resource
            .split_once('/')
            .map(|(_, sub)| format!("*/{sub}"));
        self.has_rule(action.namespace, action.verb, |rule| {
            let names = &rule["resourceNames"];
            covers(&rule["apiGroups"], action.group)
                && (covers(&rule["resources"], action.resource)
                    || any_parent
                        .as_ref()
                        .is_some_and(|it| rule["resources"].has(it)))
                && (names.items().is_empty() || names.has(action.name))
        })
    }

    pub fn allow_url(&self, verb: &str, path: &str) -> bool {
        self.has_rule("", verb, |rule| {
            rule["nonResourceURLs"]
                .texts()
                .any(|url| match url.strip_suffix('*') {
                    Some(prefix) => path.starts_with(prefix),
                    None => path == url,
                })
        })
    }

    fn has_rule(&self, namespace: &str, verb: &str, matches: impl Fn(&Value) -> bool) -> bool {
        let roles = self.roles.iter();
        let in_scope = roles.filter(|(scope, _)| scope.is_empty() || scope == namespace);
        let mut rules = in_scope.flat_map(|(_, role)| role["rules"].items());
        self.is_master || rules.any(|rule| covers(&rule["verbs"], verb) && matches(rule))
    }

    /// Whether the user may do everything in `namespace` that `rule` grants.
    fn include(&self, rule: &Value, namespace: &str) -> bool {
        let mut names = Vec::from_iter(rule["resourceNames"].texts());
        if names.is_empty() {
            names.push("");
        }
        let allow_resource = |verb, group, resource| {
            names.iter().all(|name| {
                self.allow(&Action {
                    verb,
                    group,
                    resource,
                    namespace,
                    name,
                })
            })
        };
        rule["verbs"].texts().all(|verb| {
            rule["nonResourceURLs"]
                .texts()
                .all(|url| self.allow_url(verb, url))
                && rule["apiGroups"].texts().all(|group| {
                    rule["resources"]
                        .texts()
                        .all(|it| allow_resource(verb, group, it))
                })
        })
    }
}

fn covers(list: &Value, value: &str) -> bool {
    list.has("*") || list.has(value)
}

impl State {
    pub fn permissions(&self, user: &User) -> Permissions {
        let bindings = self.store.list(CLUSTER_ROLE_BINDINGS);
        let bindings = bindings.chain(self.store.list(ROLE_BINDINGS));
        let roles = bindings
            .filter(|binding| binds(binding, user))
            .filter_map(|it| Some((it.namespace().into(), self.bound_role(it).ok()?.clone())));
        Permissions {
            is_master: user.groups.iter().any(|group| group == MASTERS),
            roles: roles.collect(),
        }
    }

    /// Refuses a role or a binding that grants more than its writer has, unless the writer has
    /// the verb `escalate` or `bind`.
    pub fn check_escalation(
        &self,
        write: &Write,
        object: &Value,
        old: Option<&Value>,
    ) -> Result<()> {
        let resource = write.resource;
        let grants_the_same = |old: &Value| {
            ["rules", "aggregationRule", "subjects"]
                .iter()
                .all(|it| object[it] == old[it])
        };
        if resource.group != RBAC_GROUP || old.is_some_and(grants_the_same) {
            return Ok(());
        }
        let permissions = self.permissions(write.user);
        let is_binding = resource.kind.ends_with("Binding");
        let reference = &object["roleRef"];
        let role_plural = format!("{}s", reference["kind"].text().to_lowercase());
        let (verb, plural, name) = if is_binding {
            ("bind", &role_plural, reference["name"].text())
        } else {
            // The path of a create has no name.
            ("escalate", &resource.plural, old.map_or("", Json::name))
        };
        let exemption = Action {
            verb,
            group: RBAC_GROUP,
            resource: plural,
            namespace: write.namespace,
            name,
        };
        if permissions.allow(&exemption) {
            return Ok(());
        }
        let role: &Value = if is_binding {
            self.bound_role(object)?
        } else {
            object
        };
        let mut rules = role["rules"].items().iter();
        let excess = rules.find(|rule| !permissions.include(rule, write.namespace));
        let Some(excess) = excess.or(object.get("aggregationRule")) else {
            return Ok(());
        };
        let why = format!(
            "user {:?} (groups={:?}) is attempting to grant RBAC permissions not currently held:\n{excess}",
            write.user.name, write.user.groups
        );
        Err(Status::forbidden(&resource.id(), object.name(), why))
    }

    fn bound_role(&self, binding: &Value) -> Result<&Object> {
        let name = binding["roleRef"]["name"].text();
        let (roles, namespace) = match binding["roleRef"]["kind"].text() {
            "Role" => (ROLES, binding.namespace()),
            _ => (CLUSTER_ROLES, ""),
        };
        let role = self.store.get(roles, namespace, name);
        role.ok_or_else(|| Status::not_found(roles, name))
    }
}

fn binds(binding: &Value, user: &User) -> bool {
    binding["subjects"].items().iter().any(|subject| {
        let name = subject["name"].text();
        match subject["kind"].text() {
            "User" => user.name == name,
            "Group" => user.groups.iter().any(|group| group == name),
            _ => {
                let namespace = subject["namespace"].as_str().unwrap_or(binding.namespace());
                user.name == format!("system:serviceaccount:{namespace}:{name}")
            }
        }
    })
}

/// The roles and bindings of a new cluster, cut down to the kinds that the simulator has.
pub fn default_policy() -> Vec<Value> {
    let role = |name: &str, labels: Value, rules: Value| json!({"kind": "ClusterRole", "metadata": {"name": name, "labels": labels}, "rules": rules});
    let rule = |group: &str, resources: &[&str], verbs: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
    let binding = |name: &str, group: &str| {
        json!({
            "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "Group", "name": group}],
        })
    };
    let to_edit = json!({"rbac.authorization.k8s.io/aggregate-to-edit": "true"});
    let mut edit = role("edit", json!({}), json!([]));
    edit["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": to_edit}]});
    let all_verbs = [
        "create", "delete", "get", "list", "patch", "update", "watch",
    ];
    let edit_rules = json!([
        rule(
            "",
            &["configmaps", "events", "secrets", "serviceaccounts"],
            &all_verbs
        ),
        rule("", &["serviceaccounts/token"], &["create"]),
        rule("", &["namespaces"], &["get", "list", "watch"]),
        rule("coordination.k8s.io", &["leases"], &all_verbs),
    ]);
    let everything = json!([rule("*", &["*"], &["*"]), {"nonResourceURLs": ["*"], "verbs": ["*"]}]);
    let self_review = rule(
        "authorization.k8s.io",
        &["selfsubjectaccessreviews"],
        &["create"],
    );
    vec![
        edit,
        role("system:aggregate-to-edit", to_edit, edit_rules),
        role("cluster-admin", json!({}), everything),
        binding("cluster-admin", MASTERS),
        role("system:basic-user", json!({}), json!([self_review])),
        binding("system:basic-user", "system:authenticated"),
    ]
}
