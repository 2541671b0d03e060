//! Checks a plugin's calls against the permissions that it declares.

use crate::host::{Query, Scope};
use crate::http::Request;
use crate::plugin::{Permissions, Rule, Verb};
use crate::{Code, Error, Plugin, Result};

/// Returns the permissions that the plugin declares, plus those that its controllers have on their
/// own kinds.
pub(super) fn required(plugin: &Plugin) -> Permissions {
    let mut permissions = plugin.permissions.clone();
    for controller in &plugin.controllers {
        let group = controller.kind.group();
        let resource = controller.kind.resource();
        permissions =
            permissions.management(Rule::new(group, &[resource], &[Verb::Get, Verb::List]));
        if !controller.read_only {
            let written = [resource, &format!("{resource}/status")];
            permissions = permissions.management(Rule::new(group, &written, &[Verb::Patch]));
        }
    }
    permissions
}

impl Permissions {
    /// Refuses a call that no rule covers. A list is allowed if a rule covers any part of it.
    pub(super) fn check(&self, verb: Verb, query: &Query, subjects_namespace: &str) -> Result<()> {
        let covered = match (&query.name, &query.scope) {
            (Some(name), Scope::Namespace(namespace)) => {
                self.cover(verb, query, (namespace, name), subjects_namespace)
            }
            (Some(name), _) => self.cover(verb, query, ("", name), subjects_namespace),
            (None, _) => self.rules(verb, query).next().is_some(),
        };
        if covered {
            return Ok(());
        }
        let cluster = if query.workload {
            "workload"
        } else {
            "management"
        };
        Err(not_granted(&format!(
            "{verb:?} on {} in the {cluster} cluster",
            resource(query, query.kind.resource())
        )))
    }

    pub(super) fn cover(
        &self,
        verb: Verb,
        query: &Query,
        (namespace, name): (&str, &str),
        subjects_namespace: &str,
    ) -> bool {
        let is_secret = query.kind.group().is_empty() && query.kind.name() == "Secret";
        self.rules(verb, query).any(|rule| {
            let in_namespace = match &rule.namespaces {
                Some(namespaces) => includes(namespaces, namespace),
                None => !is_secret || query.workload || namespace == subjects_namespace,
            };
            in_namespace
                && rule
                    .resource_names
                    .as_ref()
                    .is_none_or(|names| includes(names, name))
        })
    }

    /// Reports whether a rule lists this namespace explicitly and, except for a create, this
    /// object's name too.
    pub(super) fn names_explicitly(
        &self,
        verb: Verb,
        query: &Query,
        namespace: &str,
        name: &str,
    ) -> bool {
        let has = |list: &Option<Vec<String>>, wanted| list.iter().flatten().any(|it| it == wanted);
        self.rules(verb, query).any(|rule| {
            has(&rule.namespaces, namespace)
                && (verb == Verb::Create || has(&rule.resource_names, name))
        })
    }

    fn rules(&self, verb: Verb, query: &Query) -> impl Iterator<Item = &Rule> {
        let names = [resource(query, query.kind.resource()), resource(query, "*")];
        let rules = if query.workload {
            &self.workload
        } else {
            &self.management
        };
        rules.iter().filter(move |rule| {
            rule.verbs.contains(&verb)
                && includes(&rule.api_groups, query.kind.group())
                && names.iter().any(|name| rule.resources.contains(name))
        })
    }

    pub(super) fn check_request(&self, request: &Request) -> Result<()> {
        let granted = |origins: &[String]| {
            origins
                .iter()
                .any(|origin| covers_url(origin, &request.url))
        };
        let (scheme, host, port) = origin(&request.url);
        if !granted(&self.http) {
            return Err(not_granted(&format!(
                "requests to {scheme}://{host}:{port}"
            )));
        }
        if let Some(name) = request.server_name.as_deref().map(str::trim) {
            let named = if name.contains(':') {
                format!("https://[{name}]:{port}")
            } else {
                format!("https://{name}:{port}")
            };
            let named = named.to_ascii_lowercase();
            if !self.http.iter().any(|origin| covers_url(origin, &named)) {
                return Err(not_granted(&format!(
                    "the TLS server name {name}, which needs {named}"
                )));
            }
        }
        if request.skips_tls_verification && !granted(&self.insecure_tls) {
            return Err(not_granted(&format!(
                "skipping TLS verification for {scheme}://{host}:{port}"
            )));
        }
        Ok(())
    }
}

pub(super) fn not_granted(what: &str) -> Error {
    Error::from_host(
        Code::NotGranted,
        format!("the plugin has no permission for {what}"),
    )
}

fn resource(query: &Query, name: &str) -> String {
    match &query.subresource {
        Some(subresource) => format!("{name}/{subresource}"),
        None => name.to_owned(),
    }
}

fn includes(list: &[String], wanted: &str) -> bool {
    list.iter().any(|item| item == "*" || item == wanted)
}

fn covers_url(pattern: &str, url: &str) -> bool {
    let (scheme, host, port) = origin(url);
    let (granted_scheme, granted_host, granted_port) = origin(pattern);
    let host_fits = granted_host
        .strip_prefix('*')
        .map_or(granted_host == host, |suffix| host.ends_with(suffix));
    pattern == "*" || (granted_scheme == scheme && host_fits && ["*", port].contains(&granted_port))
}

fn origin(url: &str) -> (&str, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let authority = rest.split(['/', '?']).next().unwrap_or_default();
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (scheme, host, port),
        _ => (
            scheme,
            authority,
            if scheme == "https" { "443" } else { "80" },
        ),
    }
}
