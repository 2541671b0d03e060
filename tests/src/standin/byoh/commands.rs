//! What an agent does on its computer, which may be simulated or real.

use async_trait::async_trait;
use serde_json::Value;

/// Each command says whether it has worked.
#[async_trait]
pub(super) trait Commands: Send + Sync {
    /// Returns `hostinfo` and `network`, as the status of a ByoHost.
    async fn describe(&self) -> Value;

    async fn install(&self, script: &str) -> bool;

    /// Runs bootstrap data, which comes from the Secret with this `namespace/name`.
    async fn bootstrap(&self, secret: &str, data: &str) -> bool;

    /// Runs `kubeadm reset`.
    async fn reset(&self) -> bool;

    async fn uninstall(&self, script: &str) -> bool;

    /// Removes the file that marks a finished bootstrap, and the address of the cluster's endpoint.
    async fn leave(&self, endpoint: Option<&str>) -> bool;
}
