//! What a pass asks of, and reports to, the code that rolls out its plugin.

use crate::kube::CallResult;

/// The reason of a pass that a rival keeps from running.
pub const RIVAL_ACTIVE: &str = "RivalActive";
/// What a tenant is told in place of a rival's Lease and its holder.
pub const RIVAL_WITHOUT_NAMES: &str = "another controller may be doing the same job; the plugin's \
    WasmPlugin tells an administrator about its Lease";

/// Says whether a rival, which is another controller that does the plugin's job, may be active.
#[async_trait::async_trait]
pub trait RivalCheck: Send + Sync {
    /// Fails while a rival holds its Lease. The error names the rival.
    fn check(&self) -> CallResult<()>;

    /// Returns once every watch on the rivals' Leases is open.
    async fn watches_open(&self);

    /// Waits for the watches to open, but fails once one has been closed for some seconds.
    async fn watches_open_or_timeout(&self) -> CallResult<()>;
}

/// Something that a pass has found, and that may change which revision should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevisionEvent {
    /// The API server refused the host something that the plugin was granted.
    MissingRbac,
    /// The revision trapped or exceeded a limit for the first time during its probation.
    FirstFault,
    /// The revision has failed often enough in one namespace to be rolled back there.
    FailureLimitReached,
}

pub trait RevisionListener: Send + Sync {
    /// This may be called under a lock, so it must return at once.
    fn notify(&self, event: RevisionEvent);
}

/// Stands in for both traits where a revision runs outside a host: it has no rivals, and is
/// never rolled back.
pub struct Unsupervised;

#[async_trait::async_trait]
impl RivalCheck for Unsupervised {
    fn check(&self) -> CallResult<()> {
        Ok(())
    }

    async fn watches_open(&self) {}

    async fn watches_open_or_timeout(&self) -> CallResult<()> {
        Ok(())
    }
}

impl RevisionListener for Unsupervised {
    fn notify(&self, _: RevisionEvent) {}
}
