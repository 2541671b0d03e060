//! The table of built-in kinds. The other files here hold each kind's defaults and validation.

mod admission;
mod core;
pub mod crd;
mod rbac;

use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    coordination::v1::Lease,
    core::v1::{ConfigMap, Event, Namespace, Node, Secret, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    json::{Json, join},
    metadata::{self, FOREGROUND_FINALIZER, ORPHAN_FINALIZER},
    resource::{Definition, Resource},
    status::FieldErrors,
};

pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

pub const CLUSTER_ROLE_BINDINGS: &str = "clusterrolebindings.rbac.authorization.k8s.io";
pub const CLUSTER_ROLES: &str = "clusterroles.rbac.authorization.k8s.io";
pub const CRDS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub const NAMESPACES: &str = "namespaces";
pub const POLICIES: &str = "validatingadmissionpolicies.admissionregistration.k8s.io";
pub const POLICY_BINDINGS: &str = "validatingadmissionpolicybindings.admissionregistration.k8s.io";
pub const ROLE_BINDINGS: &str = "rolebindings.rbac.authorization.k8s.io";
pub const ROLES: &str = "roles.rbac.authorization.k8s.io";
pub const SERVICE_ACCOUNTS: &str = "serviceaccounts";

/// The behaviour of a built-in kind. A write calls the functions in the order in which they stand.
pub struct BuiltIn {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
    namespaced: bool,
    has_status: bool,
    pub has_generation: bool,
    pub decode: fn(Value, &str, &mut Vec<String>) -> Result<Value, String>,
    pub apply_defaults: fn(&mut Value),
    /// Sets the fields that belong to the server. An update also passes the old object.
    pub prepare: fn(&mut Value, Option<&Value>),
    pub is_valid_name: fn(&str) -> bool,
    pub validate: fn(&Value, Option<&Value>, &mut FieldErrors),
}

impl BuiltIn {
    /// A cluster-scoped kind with no rules beyond its type.
    const fn of<K: k8s_openapi::Resource + Serialize + DeserializeOwned>() -> Self {
        Self {
            group: K::GROUP,
            kind: K::KIND,
            plural: K::URL_PATH_SEGMENT,
            decode: decode_as::<K>,
            ..Self::UNTYPED
        }
    }

    const UNTYPED: Self = Self {
        group: "",
        kind: "",
        plural: "",
        namespaced: false,
        has_status: false,
        has_generation: false,
        decode: |object, _, _| Ok(object),
        apply_defaults: |_| {},
        prepare: |_, _| {},
        is_valid_name: metadata::is_dns_subdomain,
        validate: |_, _, _| {},
    };
}

static BUILT_IN: [BuiltIn; 14] = [
    BuiltIn {
        namespaced: true,
        apply_defaults: |config_map| config_map.omit_empty(&["data", "binaryData"]),
        validate: core::validate_config_map,
        ..BuiltIn::of::<ConfigMap>()
    },
    BuiltIn {
        namespaced: true,
        apply_defaults: core::default_event,
        is_valid_name: metadata::is_path_segment,
        validate: core::validate_event,
        ..BuiltIn::of::<Event>()
    },
    BuiltIn {
        has_status: true,
        prepare: core::prepare_namespace,
        is_valid_name: metadata::is_dns_label,
        ..BuiltIn::of::<Namespace>()
    },
    BuiltIn {
        has_status: true,
        apply_defaults: core::default_node,
        prepare: core::prepare_node,
        validate: core::validate_node,
        ..BuiltIn::of::<Node>()
    },
    BuiltIn {
        namespaced: true,
        apply_defaults: core::default_secret,
        validate: core::validate_secret,
        ..BuiltIn::of::<Secret>()
    },
    BuiltIn {
        namespaced: true,
        ..BuiltIn::of::<ServiceAccount>()
    },
    BuiltIn {
        namespaced: true,
        validate: core::validate_lease,
        ..BuiltIn::of::<Lease>()
    },
    BuiltIn {
        namespaced: true,
        ..rbac::role(BuiltIn::of::<Role>())
    },
    BuiltIn {
        namespaced: true,
        ..rbac::binding(BuiltIn::of::<RoleBinding>())
    },
    rbac::role(BuiltIn::of::<ClusterRole>()),
    rbac::binding(BuiltIn::of::<ClusterRoleBinding>()),
    BuiltIn {
        has_status: true,
        has_generation: true,
        apply_defaults: admission::default_policy,
        ..BuiltIn::of::<ValidatingAdmissionPolicy>()
    },
    BuiltIn {
        has_generation: true,
        apply_defaults: admission::default_binding,
        validate: admission::validate_binding,
        ..BuiltIn::of::<ValidatingAdmissionPolicyBinding>()
    },
    BuiltIn {
        group: "apiextensions.k8s.io",
        kind: "CustomResourceDefinition",
        plural: "customresourcedefinitions",
        has_status: true,
        has_generation: true,
        apply_defaults: crd::apply_defaults,
        prepare: crd::prepare,
        validate: crd::validate,
        ..BuiltIn::UNTYPED
    },
];

/// The group, the kind and whether it is namespaced. Discovery shows these kinds, so that a
/// write to one fails as unsupported and does not look like a write to an unknown kind.
const UNIMPLEMENTED: [(&str, &str, bool); 10] = [
    ("", "LimitRange", true),
    ("", "PersistentVolume", false),
    ("", "PersistentVolumeClaim", true),
    ("", "Pod", true),
    ("", "ResourceQuota", true),
    ("", "Service", true),
    ("apps", "Deployment", true),
    ("certificates.k8s.io", "CertificateSigningRequest", false),
    (ADMISSION_GROUP, "MutatingWebhookConfiguration", false),
    (ADMISSION_GROUP, "ValidatingWebhookConfiguration", false),
];

const REVIEWS: [(&str, &str); 3] = [
    ("authentication.k8s.io", "TokenReview"),
    ("authorization.k8s.io", "SelfSubjectAccessReview"),
    ("authorization.k8s.io", "SubjectAccessReview"),
];

pub fn built_in_resources() -> impl Iterator<Item = Resource> {
    let resource = |group: &str, kind: &str, namespaced, definition| Resource {
        group: group.into(),
        version: "v1".into(),
        kind: kind.into(),
        plural: format!("{}s", kind.to_lowercase()),
        singular: kind.to_lowercase(),
        short_names: Vec::new(),
        namespaced,
        has_status: false,
        definition,
    };
    let implemented = BUILT_IN.iter().map(move |it| Resource {
        plural: it.plural.into(),
        has_status: it.has_status,
        ..resource(it.group, it.kind, it.namespaced, Definition::BuiltIn(it))
    });
    let unimplemented = UNIMPLEMENTED.map(|(group, kind, namespaced)| {
        resource(group, kind, namespaced, Definition::Unimplemented)
    });
    let reviews = REVIEWS.map(|(group, kind)| resource(group, kind, false, Definition::Review));
    implemented.chain(unimplemented).chain(reviews)
}

/// Reads `value` as a `T` and writes it out again. The paths of the fields that `T` does not
/// have are added to `unknown`.
pub fn decode_as<T: Serialize + DeserializeOwned>(
    value: Value,
    path: &str,
    unknown: &mut Vec<String>,
) -> Result<Value, String> {
    let typed = T::deserialize(&value).map_err(|error| error.to_string())?;
    let decoded = serde_json::to_value(typed).map_err(|error| error.to_string())?;
    find_dropped(&value, &decoded, path, unknown);
    Ok(decoded)
}

fn find_dropped(sent: &Value, kept: &Value, path: &str, dropped: &mut Vec<String>) {
    for (field, value) in sent.entries().filter(|(_, value)| !value.is_null()) {
        match kept.get(field) {
            Some(kept) => find_dropped(value, kept, &join(path, field), dropped),
            None => dropped.push(join(path, field)),
        }
    }
    for (index, (sent, kept)) in sent.items().iter().zip(kept.items()).enumerate() {
        find_dropped(sent, kept, &format!("{path}[{index}]"), dropped);
    }
}

/// Whether anything keeps the object from being removed. A Namespace has finalizers in its spec too.
pub fn has_finalizers(object: &Value) -> bool {
    let is_namespace = object["apiVersion"] == "v1" && object["kind"] == "Namespace";
    object["metadata"]["finalizers"].is_array()
        || is_namespace && object["spec"]["finalizers"].is_array()
}

/// The kinds of the core group accept only finalizers with a domain, and Kubernetes' own.
pub fn validate_finalizers(object: &Value, errors: &mut FieldErrors) {
    for (index, finalizer) in object["metadata"]["finalizers"].texts().enumerate() {
        let is_standard =
            ["kubernetes", ORPHAN_FINALIZER, FOREGROUND_FINALIZER].contains(&finalizer);
        if object["apiVersion"] == "v1" && !is_standard && !finalizer.contains('/') {
            let why = "name is neither a standard finalizer name nor is it fully qualified";
            errors.invalid(&format!("metadata.finalizers[{index}]"), finalizer, why);
        }
    }
}
