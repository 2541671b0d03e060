//! Validates a plugin's query, and resolves it to a cluster, a resource and a namespace.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::kube::names::{is_dns_label, is_object_name};
use crate::kube::{
    Cache, CallError, CallResult, Code, FieldPath, Freshness, Key, Predicate, Projection, Resource,
    Selection, Side, Window,
};
use crate::reconcile::sharing::allowed_namespaces::AllowedNamespaces;
use crate::sandbox::call::Namespace;
use crate::sandbox::grants::Action;
use crate::sandbox::{Place, Query, Verb};

/// A selection stays in the host's memory and is compared with every change.
const MAX_QUERY_BYTES: usize = 64 * 1024;
const MAX_REQUIREMENTS: usize = 64;

pub struct Target {
    pub cache: Arc<Cache>,
    pub resource: Arc<Resource>,
    pub query: Query,
    /// `None` for a cluster-scoped kind, and for all namespaces.
    pub namespace: Option<Arc<str>>,
    /// The resource and its subresource, as grants spell them.
    granted_as: String,
    /// `None` in the workload cluster, where a namespace of the same name is not the subject's.
    subject_namespace: Option<Arc<str>>,
}

pub fn invalid(message: impl Into<String>) -> CallError {
    Code::Invalid.because(message)
}

impl Target {
    pub fn new(
        cache: Arc<Cache>,
        resource: Arc<Resource>,
        query: Query,
        subject: &Key,
    ) -> CallResult<Self> {
        let namespace = match (&query.namespace, query.side) {
            _ if !resource.namespaced => None,
            (Namespace::Named(name), _) if is_dns_label(name) => Some(name.as_str()),
            (Namespace::Named(name), _) => {
                return Err(invalid(format!("{name:?} is not a namespace")));
            }
            (Namespace::OfSubject, Side::Management) => subject.namespace(),
            (Namespace::OfSubject | Namespace::All, _) => None,
        };
        if let Some(name) = query.name.as_ref().filter(|name| !is_object_name(name)) {
            return Err(invalid(format!("{name:?} is not the name of an object")));
        }
        let granted_as = match &query.subresource {
            None => resource.plural.clone(),
            Some(name) if is_dns_label(name) => format!("{}/{name}", resource.plural),
            Some(name) => return Err(invalid(format!("{name:?} is not a subresource"))),
        };
        let is_management = query.side == Side::Management;
        let subject_namespace = subject.namespace().filter(|_| is_management);
        Ok(Self {
            namespace: namespace.map(Into::into),
            subject_namespace: subject_namespace.map(Into::into),
            cache,
            resource,
            query,
            granted_as,
        })
    }

    /// Returns the key of the one object that the query names.
    pub fn key(&self) -> CallResult<Key> {
        let name = self.query.name.as_deref();
        self.key_for(name.ok_or_else(|| invalid(format!("no {} is named", self.resource.kind)))?)
    }

    pub fn key_for(&self, name: &str) -> CallResult<Key> {
        if self.resource.namespaced && self.namespace.is_none() {
            let kind = &self.resource.kind;
            return Err(invalid(format!("a {kind} needs a namespace")));
        }
        let namespace = self.namespace.as_deref().unwrap_or_default();
        Ok(Key::new(namespace, name))
    }

    pub fn action(&self, verb: Verb) -> Action<'_> {
        Action {
            side: self.query.side,
            verb,
            group: &self.resource.group,
            resource: match verb {
                Verb::Patch => &self.granted_as,
                _ => &self.resource.plural,
            },
        }
    }

    /// Says whether a patch of this target approves or denies a signing request.
    pub fn is_approval(&self) -> bool {
        self.resource.group == "certificates.k8s.io"
            && self.granted_as == "certificatesigningrequests/approval"
    }

    pub fn place_of<'a>(&'a self, key: &'a Key) -> Place<'a> {
        Place {
            namespace: key.namespace(),
            name: Some(&*key.name).filter(|name| !name.is_empty()),
            ..self.scope()
        }
    }

    /// Returns the place that a list of this target covers.
    pub fn scope(&self) -> Place<'_> {
        Place {
            namespace: self.namespace.as_deref(),
            name: None,
            subject_namespace: self.subject_namespace.as_deref(),
        }
    }

    pub fn fields(&self) -> CallResult<Projection> {
        Projection::parse(&self.query.fields)
    }

    /// Returns the fields to subscribe to, including those that decide whether an object is shared.
    pub fn watched_fields(&self) -> CallResult<Projection> {
        let is_filtered = self.query.only_shared || self.resource.is_secrets();
        if self.query.fields.is_empty() || !is_filtered {
            return self.fields();
        }
        let asked = self.query.fields.iter().map(|it| FieldPath::parse(it));
        let paths = asked.chain(AllowedNamespaces::paths().map(Ok));
        Ok(Projection::new(paths.collect::<CallResult<Vec<_>>>()?))
    }

    pub fn freshness(&self) -> Freshness {
        Freshness::live_if(self.query.live)
    }

    pub fn selection(&self) -> CallResult<Selection> {
        let query = &self.query;
        let mut predicates = Vec::new();
        for it in &query.labels {
            predicates.push(Predicate::on_label(&it.key, it.operator, &it.values)?);
        }
        for it in &query.field_requirements {
            predicates.push(Predicate::on_field(&it.key, it.operator, &it.values)?);
        }
        if let Some(name) = &query.name {
            predicates.push(Predicate::equals(&["metadata", "name"], name));
        }
        let selection = Selection {
            namespace: self.namespace.clone(),
            name: None,
            predicates: predicates.into_iter().collect(),
            fields: self.watched_fields()?,
        };
        let beyond_metadata = |predicate: &Predicate| !predicate.path.starts_with(&["metadata"]);
        if self.resource.is_watched_by_metadata()
            && selection.predicates.iter().any(beyond_metadata)
        {
            let message = format!("{} can be selected by metadata only", self.resource);
            return Err(invalid(message));
        }
        Ok(selection)
    }

    pub fn window(&self) -> CallResult<Window> {
        if self.query.limit == Some(0) {
            return Err(invalid("a limit must be above zero"));
        }
        Ok(Window {
            after: self.query.cursor.as_deref().map(Key::parse),
            limit: self.query.limit.map(|limit| limit as usize),
        })
    }

    pub fn required_version(&self) -> CallResult<Option<u64>> {
        let parse = |text: &String| {
            text.parse()
                .map_err(|_| invalid(format!("{text:?} is not a resourceVersion")))
        };
        self.query.resource_version.as_ref().map(parse).transpose()
    }
}

/// A part of a query that its call would ignore is refused: a delete that overlooks
/// a selector removes what its author meant to spare.
pub fn check_use(query: &Query, verb: Verb) -> CallResult<()> {
    let requirements = || query.labels.iter().chain(&query.field_requirements);
    let narrows =
        requirements().next().is_some() || query.limit.is_some() || query.cursor.is_some();
    let is_conditional = query.uid.is_some() || query.resource_version.is_some();
    let may_be_shared = query.side == Side::Management && matches!(verb, Verb::Get | Verb::List);
    let misuse = if narrows && verb != Verb::List {
        Some("only a list can have selectors, a limit or a cursor")
    } else if is_conditional && !matches!(verb, Verb::Patch | Verb::Delete) {
        Some("only a patch or a delete can have preconditions")
    } else if query.subresource.is_some() && verb != Verb::Patch {
        Some("only a patch can have a subresource")
    } else if query.only_shared && !may_be_shared {
        Some("only a get or a list in the management cluster can be only-shared")
    } else {
        None
    };
    if let Some(misuse) = misuse {
        return Err(invalid(misuse));
    }
    if requirements().count() > MAX_REQUIREMENTS {
        let message = format!("a query may have {MAX_REQUIREMENTS} selectors");
        return Err(Code::TooLarge.because(message));
    }
    let texts = requirements().flat_map(|r| r.values.iter().chain([&r.key]));
    check_text_size(texts.chain(&query.fields).chain(&query.cursor))
}

pub fn check_text_size<'a>(texts: impl Iterator<Item = &'a String>) -> CallResult<()> {
    if texts.map(|text| text.len() + 1).sum::<usize>() > MAX_QUERY_BYTES {
        return Err(Code::TooLarge.because("the paths and values of a read may have 64 KiB"));
    }
    Ok(())
}

/// Reads an object or a patch. The error does not quote it, as it may be a Secret.
pub(super) fn json_object(text: &str) -> CallResult<Value> {
    let value: Value = serde_json::from_str(text).map_err(|error| {
        let place = format!("line {}, column {}", error.line(), error.column());
        invalid(format!("the body is not JSON at {place}"))
    })?;
    if !value.is_object() || !value.get("metadata").is_none_or(Value::is_object) {
        return Err(invalid("the body and its metadata must be JSON objects"));
    }
    Ok(value)
}

pub(super) fn parse_argument<T: DeserializeOwned>(what: &str, json: &str) -> CallResult<T> {
    serde_json::from_str(json).map_err(|error| invalid(format!("{what} is invalid: {error}")))
}
