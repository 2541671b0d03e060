//! The state that all passes of one revision share.

use parking_lot::Mutex;

use super::authority::Authority;
use super::memo::Memo;
use crate::kube::fence::Fence;
use crate::reconcile::http::origins::Origins;
use crate::reconcile::setting_urls::SettingUrls;
use crate::reconcile::settings::Settings;
use crate::sandbox::limits::Limits;
use crate::util::redact::Redactor;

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

    /// Empties the memo, as a restart of the host would.
    pub fn clear_memo(&self) {
        *self.memo.lock() = Memo::new(self.limits.memo_size);
    }
}
