//! What a pass does to the world, for whoever would stop it there.

use crate::kube::error::CallResult;
use crate::sandbox::call::HttpResponse;

pub struct Effect {
    /// In a line, without secrets.
    pub summary: String,
    pub sort: Sort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sort {
    /// To an API server, by the plugin or by the host on its behalf.
    Write,
    /// An HTTP `GET` or `HEAD`. It may change something all the same.
    Look,
    Request,
}

/// Hears of each effect. To end the pass there, it does not return.
#[async_trait::async_trait]
pub trait Interrupter: Send + Sync {
    async fn before(&self, effect: Effect);

    /// What an HTTP request gets in place of being sent, if anything.
    fn substitute_response(&self) -> Option<CallResult<HttpResponse>>;

    /// Before anyone else learns how it went.
    async fn after(&self, has_succeeded: bool);
}
