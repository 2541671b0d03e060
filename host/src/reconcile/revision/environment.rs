//! The state that all passes of one revision share.

use parking_lot::Mutex;

use super::authorizer::Authorizer;
use super::memo::Memo;
use super::settings::{SettingUrls, Settings};
use crate::kube::Fence;
use crate::reconcile::http::origins::Origins;
use crate::sandbox::limits::Limits;
use crate::util::Redactor;

pub struct Environment {
    pub settings: Settings,
    pub authorizer: Authorizer,
    pub limits: Limits,
    pub origins: Origins,
    pub memo: Mutex<Memo>,
    /// Knows the settings that came from Secrets.
    pub redactor: Redactor,
    pub setting_urls: SettingUrls,
}

impl Environment {
    pub fn new(
        settings: Settings,
        redactor: Redactor,
        authorizer: Authorizer,
        limits: Limits,
        fence: Fence,
    ) -> Self {
        Self {
            setting_urls: SettingUrls::in_json(&settings.json),
            settings,
            authorizer,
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
