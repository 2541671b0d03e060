//! The kind K8sInstallerConfig.

use capwasm_sdk::kube::{Kind, ObjectReference, Resource};
use capwasm_sdk::plugin::{Column, Crd, Template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Produces the scripts that install and uninstall Kubernetes on the host of one ByoMachine.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct K8sInstallerConfig {
    pub spec: K8sInstallerConfigSpec,
    pub status: K8sInstallerConfigStatus,
}

/// The source of the packages.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["bundleRepo", "bundleType"]))]
pub struct K8sInstallerConfigSpec {
    /// The registry path that holds the bundles.
    pub bundle_repo: String,
    /// Write `k8s`. There is one type of bundle, so the value has no effect.
    pub bundle_type: String,
}

/// The state of the scripts.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct K8sInstallerConfigStatus {
    /// Whether the scripts have been rendered, which happens once.
    pub ready: bool,
    /// The Secret that holds the scripts, under the keys `install` and `uninstall`.
    pub installation_secret: Option<ObjectReference>,
}

impl Resource for K8sInstallerConfig {
    const KIND: Kind = super::kind("K8sInstallerConfig", "k8sinstallerconfigs");
}

impl K8sInstallerConfig {
    pub const TEMPLATE_KIND: Kind =
        super::kind("K8sInstallerConfigTemplate", "k8sinstallerconfigtemplates");

    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .template(Template::Mutable)
            .column(Column::boolean("Ready", ".status.ready"))
    }
}
