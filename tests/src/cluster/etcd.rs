//! Compacts, backs up and restores etcd, as an administrator does.

use std::{net::SocketAddr, path::Path};

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{process, tools};

const SNAPSHOT: &str = "snapshot.db";

/// A snapshot of etcd, which can be restored any number of times.
pub struct EtcdBackup(TempDir);

/// The revision at which a restored etcd continues.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Revision {
    /// At the backup's revision, so resource versions that clients have seen are used again.
    Rewound,
    /// Beyond every revision that clients have seen, with all earlier ones compacted. This
    /// is what `--bump-revision --mark-compacted` does, which etcd 3.4 lacks.
    Bumped,
}

/// A client of etcd's JSON gateway.
pub(super) struct Etcd {
    url: String,
    client: kube::Client,
}

impl Etcd {
    pub fn at(address: SocketAddr) -> Result<Self> {
        let url = format!("http://{address}");
        let client = kube::Client::try_from(kube::Config::new(url.parse()?))?;
        Ok(Self { url, client })
    }

    pub async fn revision(&self) -> Result<u64> {
        let status = self.call("/v3/maintenance/status", json!({})).await?;
        let revision = status["header"]["revision"].as_str();
        Ok(revision.context("etcd gave no revision")?.parse()?)
    }

    /// Discards every revision but the latest.
    pub async fn compact(&self) -> Result<()> {
        let body = json!({"revision": self.revision().await?});
        self.call("/v3/kv/compaction", body).await.map(drop)
    }

    /// Writes a key outside Kubernetes' prefix until the revision is past this one.
    pub async fn advance_past(&self, revision: u64) -> Result<()> {
        let put = json!({"key": BASE64_STANDARD.encode("/testbed/bump")});
        for _ in self.revision().await?..=revision {
            self.call("/v3/kv/put", put.clone()).await?;
        }
        Ok(())
    }

    pub async fn back_up(&self) -> Result<EtcdBackup> {
        let folder = process::scratch("backup");
        let mut etcdctl = tools::kubernetes("etcdctl")?;
        etcdctl
            .args(["--endpoints", &self.url, "snapshot", "save"])
            .arg(folder.path().join(SNAPSHOT));
        process::output(etcdctl, "").await?;
        Ok(EtcdBackup(folder))
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        let request = http::Request::post(path).body(body.to_string().into())?;
        Ok(self.client.request(request).await?)
    }
}

impl EtcdBackup {
    /// Restores the snapshot into a data folder, which must not exist.
    pub(super) async fn unpack(&self, data: &Path) -> Result<()> {
        // Since etcd 3.6, only etcdutl restores.
        let mut tool = tools::kubernetes("etcdutl").or_else(|_| tools::kubernetes("etcdctl"))?;
        tool.args(["snapshot", "restore"])
            .arg(self.0.path().join(SNAPSHOT))
            .arg("--data-dir")
            .arg(data);
        process::output(tool, "").await.map(drop)
    }
}
