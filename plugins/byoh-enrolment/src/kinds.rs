//! The Kubernetes kinds, with the fields that the plugin uses. Doc comments on a
//! BootstrapKubeconfig become the descriptions in its CRD.

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
pub const CERTIFICATES: &str = "certificates.k8s.io";

/// Requests one kubeconfig with which agents can enrol for 30 minutes. Anyone who can read this
/// object in that time can enrol a host in its namespace.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct BootstrapKubeconfig {
    /// How agents reach the management cluster.
    pub spec: Option<Endpoint>,
    /// The kubeconfig that the plugin has issued.
    #[serde(default)]
    pub status: Issued,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Endpoint {
    /// The API server as hosts see it, in the form `https://host:port`.
    pub apiserver: String,
    /// The CA certificates of the API server: PEM, encoded in base64.
    pub certificate_authority_data: String,
    /// Whether agents skip verifying the API server's certificate. They then send the token to any
    /// server that answers.
    #[serde(default)]
    pub insecure_skip_tls_verify: bool,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Issued {
    /// The file to give to an agent. It is written once, and holds the token.
    pub bootstrap_kubeconfig_data: Option<String>,
}

impl Resource for BootstrapKubeconfig {
    const KIND: Kind = Kind::new(
        INFRASTRUCTURE,
        "v1beta1",
        "BootstrapKubeconfig",
        "bootstrapkubeconfigs",
    );
}

impl BootstrapKubeconfig {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .label("cluster.x-k8s.io/v1beta1", "v1beta1")
            .column(Column::string("Server", ".spec.apiserver"))
    }
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SigningRequest {
    pub spec: SigningRequestSpec,
    pub status: SigningRequestStatus,
}

/// What is requested, and by whom. The API server fills in `username` and `groups`, and lets
/// nobody change a spec.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SigningRequestSpec {
    /// PKCS #10 in PEM, encoded in base64.
    pub request: String,
    pub signer_name: String,
    pub usages: Vec<String>,
    pub username: String,
    pub groups: Vec<String>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SigningRequestStatus {
    pub conditions: Vec<Value>,
}

impl Resource for SigningRequest {
    const KIND: Kind = Kind::new(
        CERTIFICATES,
        "v1",
        "CertificateSigningRequest",
        "certificatesigningrequests",
    )
    .cluster_scoped();
}

/// A registered host. The plugin only checks whether one exists.
#[derive(Deserialize)]
pub struct ByoHost {}

impl Resource for ByoHost {
    const KIND: Kind = Kind::new(INFRASTRUCTURE, "v1beta1", "ByoHost", "byohosts");
}
