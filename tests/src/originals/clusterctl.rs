//! The real clusterctl, with local repositories alone.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Original, folder};
use crate::{Cluster, process, release};

pub struct Clusterctl {
    home: TempDir,
    originals: Vec<Original>,
}

impl Clusterctl {
    /// Configures clusterctl with the repositories of these providers and of capwasm.
    pub async fn new(originals: &[Original]) -> Result<Self> {
        let ours = release::provider_repository().await?;
        let ours = ours.join("infrastructure-components.yaml");
        let mut providers = vec![provider("infrastructure", "capwasm", &ours)];
        for original in originals {
            let components = original.release()?.join("components.yaml");
            providers.push(provider(original.role, original.name, &components));
        }
        let config = json!({
            "providers": providers,
            "CAPWASM_IMAGE": "registry.example/capwasm:test",
            // No control plane here runs the Pods that would make it count as stable.
            "EXP_MACHINE_SET_PREFLIGHT_CHECKS": "false",
        });
        let home = process::scratch("clusterctl");
        fs::write(home.path().join("config.yaml"), config.to_string())?;
        Ok(Self {
            home,
            originals: originals.into(),
        })
    }

    /// A shell script that runs clusterctl with this configuration.
    pub fn script(&self) -> Result<String> {
        Ok(format!(
            r#"HOME='{home}' CLUSTERCTL_DISABLE_VERSIONCHECK=true exec '{}' "$@" --config '{home}/config.yaml'"#,
            folder()?.join("clusterctl").display(),
            home = self.home.path().display(),
        ))
    }

    /// Runs clusterctl, and returns what it prints.
    pub async fn run(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Result<String> {
        let mut command = process::command("sh");
        command.args(["-c", &self.script()?, "clusterctl"]);
        command.args(arguments).envs(variables.iter().copied());
        process::output(command, "").await
    }

    /// With these CRDs in place, clusterctl assumes that cert-manager is installed.
    pub async fn pretend_cert_manager(cluster: &Cluster) {
        for kind in ["Issuer", "Certificate"] {
            let crd = cert_manager_crd(kind).to_string();
            cluster.add_crds(&crd).await;
        }
    }

    /// Installs the originals, and whatever `more` flags name. Nothing runs yet.
    pub async fn init(&self, cluster: &Cluster, more: &[&str]) -> Result<()> {
        Self::pretend_cert_manager(cluster).await;
        let kubeconfig = cluster.admin_kubeconfig();
        let mut arguments = vec![
            "init".to_owned(),
            format!("--kubeconfig={}", kubeconfig.display()),
        ];
        for original @ Original { role, name, .. } in &self.originals {
            let release = original.release()?;
            let version = release.file_name().context("a release has a version")?;
            arguments.push(format!("--{role}={name}:{}", version.display()));
        }
        let arguments = arguments.iter().map(String::as_str);
        let arguments = Vec::from_iter(arguments.chain(more.iter().copied()));
        self.run(&arguments, &[]).await.map(drop)
    }
}

fn provider(role: &str, name: &str, components: &Path) -> Value {
    let kind = match role {
        "core" => "CoreProvider",
        "bootstrap" => "BootstrapProvider",
        "control-plane" => "ControlPlaneProvider",
        "ipam" => "IPAMProvider",
        _ => "InfrastructureProvider",
    };
    json!({"name": name, "type": kind, "url": components})
}

fn cert_manager_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.cert-manager.io")},
        "spec": {
            "group": "cert-manager.io",
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [
                {"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}},
            ],
        },
    })
}
