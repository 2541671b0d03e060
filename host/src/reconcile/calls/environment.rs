//! What outlives a pass.

use std::sync::Arc;

use parking_lot::Mutex;

use super::authority::Authority;
use super::memo::Memo;
use crate::kube::cache::{Cache, Workloads};
use crate::kube::fence::Fence;
use crate::reconcile::http::origins::Origins;
use crate::reconcile::setting_urls::SettingUrls;
use crate::reconcile::settings::Settings;
use crate::sandbox::limits::Limits;
use crate::util::redact::Redactor;

/// What all passes of the process share.
pub struct Clusters {
    pub management: Arc<Cache>,
    pub workloads: Workloads,
}

impl Clusters {
    pub fn new(management: Arc<Cache>) -> Arc<Self> {
        Arc::new(Self {
            workloads: Workloads::new(Arc::clone(&management)),
            management,
        })
    }
}

/// What all passes of one revision share.
pub struct Environment {
    pub settings: Settings,
    pub authority: Authority,
    pub limits: Limits,
    pub(super) origins: Origins,
    pub(super) memo: Mutex<Memo>,
    /// Knows the settings that came from Secrets.
    pub(super) redactor: Redactor,
    pub(super) setting_urls: SettingUrls,
}

impl Environment {
    pub fn new(
        settings: Settings,
        redactor: Redactor,
        authority: Authority,
        limits: Limits,
        fence: Fence,
    ) -> Self {
        Self {
            setting_urls: SettingUrls::in_json(&settings.json),
            settings,
            authority,
            limits,
            origins: Origins::new(fence),
            memo: Mutex::new(Memo::new(limits.memo_size)),
            redactor,
        }
    }

    /// As a restart of the host does.
    pub fn clear_memo(&self) {
        *self.memo.lock() = Memo::new(self.limits.memo_size);
    }
}
