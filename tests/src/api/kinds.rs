//! The type that addresses a kind, and constants for the built-in kinds and the host's own.

use kube::api::ApiResource;

use super::Object;

/// One version of a kind, with everything that is needed to build its paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
}

impl Kind {
    pub const fn namespaced(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            api_version,
            kind,
            plural,
            namespaced: true,
        }
    }

    pub const fn global(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            api_version,
            kind,
            plural,
            namespaced: false,
        }
    }

    /// A kind that is known only at run time. Its few bytes are leaked so that kinds stay `Copy`.
    pub(crate) fn discovered(
        api_version: &str,
        kind: &str,
        plural: &str,
        namespaced: bool,
    ) -> Self {
        let [api_version, kind, plural] =
            [api_version, kind, plural].map(|s| &*s.to_owned().leak());
        Self {
            api_version,
            kind,
            plural,
            namespaced,
        }
    }

    /// The storage version of the kind that a CRD defines.
    pub fn defined_by(crd: &Object) -> Self {
        let mut versions = crd.items("/spec/versions").iter();
        let stored = versions.find(|version| version["storage"] == true);
        let version = stored
            .and_then(|version| version["name"].as_str())
            .unwrap_or_default();
        Self::discovered(
            &format!("{}/{version}", crd.text("/spec/group")),
            crd.text("/spec/names/kind"),
            crd.text("/spec/names/plural"),
            crd.text("/spec/scope") == "Namespaced",
        )
    }

    pub fn group(self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn resource(self) -> ApiResource {
        ApiResource {
            group: self.group().into(),
            version: self
                .api_version
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .into(),
            api_version: self.api_version.into(),
            kind: self.kind.into(),
            plural: self.plural.into(),
        }
    }
}

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const CONFIG_MAP: Kind = Kind::namespaced("v1", "ConfigMap", "configmaps");
pub const DEPLOYMENT: Kind = Kind::namespaced("apps/v1", "Deployment", "deployments");
pub const EVENT: Kind = Kind::namespaced("v1", "Event", "events");
pub const NAMESPACE: Kind = Kind::global("v1", "Namespace", "namespaces");
pub const NODE: Kind = Kind::global("v1", "Node", "nodes");
pub const POD: Kind = Kind::namespaced("v1", "Pod", "pods");
pub const SECRET: Kind = Kind::namespaced("v1", "Secret", "secrets");
pub const SERVICE_ACCOUNT: Kind = Kind::namespaced("v1", "ServiceAccount", "serviceaccounts");
pub const LEASE: Kind = Kind::namespaced("coordination.k8s.io/v1", "Lease", "leases");
pub const ROLE: Kind = Kind::namespaced(RBAC, "Role", "roles");
pub const ROLE_BINDING: Kind = Kind::namespaced(RBAC, "RoleBinding", "rolebindings");
pub const CLUSTER_ROLE: Kind = Kind::global(RBAC, "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind =
    Kind::global(RBAC, "ClusterRoleBinding", "clusterrolebindings");
pub const CRD: Kind = Kind::global(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const SIGNING_REQUEST: Kind = Kind::global(
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
);
pub const ADMISSION_POLICY: Kind = Kind::global(
    ADMISSION,
    "ValidatingAdmissionPolicy",
    "validatingadmissionpolicies",
);
pub const ADMISSION_POLICY_BINDING: Kind = Kind::global(
    ADMISSION,
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
);
pub const MUTATING_WEBHOOKS: Kind = Kind::global(
    ADMISSION,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
);
pub const VALIDATING_WEBHOOKS: Kind = Kind::global(
    ADMISSION,
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
);
pub const INQUIRY: Kind = Kind::namespaced(WASM_PLUGIN.api_version, "Inquiry", "inquiries");
pub const WASM_PLUGIN: Kind = Kind::namespaced(
    "capwasm.cluster.x-k8s.io/v1alpha1",
    "WasmPlugin",
    "wasmplugins",
);
