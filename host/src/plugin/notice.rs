//! Says that a component is being compiled, in the middle of a turn that ends with a status.

use serde_json::json;

use super::error::Reason;
use super::store::PluginStore;
use super::wasm_plugin::{CANARY, SERVING, denied, stopped, write};
use crate::capi::conditions::READY;
use crate::util::digest::Digest;

#[derive(Clone, Copy)]
pub struct Notice {
    pub purpose: Purpose,
    /// No controller runs meanwhile, whatever the last host has left in the status.
    pub is_stopped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Wanted,
    Canary,
    Fallback,
}

impl Notice {
    /// The load does not depend on it, so a failure is only logged.
    pub async fn show(self, store: &mut PluginStore<'_>, digest: &Digest) {
        let wanted = json!({"wantedDigest": digest});
        let (what, status) = match self.purpose {
            Purpose::Wanted => ("the wanted revision", wanted),
            Purpose::Canary => ("the canary", json!({"canary": wanted})),
            Purpose::Fallback => ("the last good revision", json!({})),
        };
        let compiling = Reason::Compiling.because(format!("compiling {what} ({})", digest.short()));
        tracing::info!("{compiling}");
        let mut conditions = Vec::new();
        if self.is_stopped || self.purpose != Purpose::Canary {
            conditions.push((READY, Some(denied(READY, &compiling))));
        }
        if self.is_stopped {
            conditions.push((SERVING, Some(stopped())));
        }
        if self.purpose == Purpose::Canary {
            conditions.push((CANARY, Some(denied(CANARY, &compiling))));
        }
        if let Err(error) = write(store, &[status], &conditions).await {
            tracing::debug!(%error, "the status does not show the compilation");
        }
    }
}
