//! Implements the WIT interface `shared`.

use wasmtime::Result;

use super::capwasm::plugin::shared as wit;
use super::{Fallible, Guest, millis, nothing, take};
use crate::capi::Cause;
use crate::sandbox::call::{Call, Reply, SharedCall};

impl wit::Host for Guest {
    async fn lock(&mut self, key: String) -> Fallible<()> {
        let call = Call::Shared(SharedCall::Lock(key));
        self.try_call(call, nothing).await
    }

    async fn try_lock(&mut self, key: String) -> Fallible<bool> {
        let call = Call::Shared(SharedCall::TryLock(key));
        let take = take!(Reply::Flag(is_taken) => is_taken);
        self.try_call(call, take).await
    }

    async fn unlock(&mut self, key: String) -> Result<()> {
        let call = Call::Shared(SharedCall::Unlock(key));
        self.call_or_trap(call, nothing).await
    }

    async fn get(&mut self, key: String, member: Option<String>) -> Fallible<Option<String>> {
        let call = Call::Shared(SharedCall::Get { key, member });
        let take = take!(Reply::Json(json) => json, or none);
        self.try_call(call, take).await
    }

    async fn put(&mut self, key: String, value: String, lifetime_ms: u64) -> Fallible<()> {
        let call = SharedCall::Put {
            key,
            value,
            lifetime: millis(lifetime_ms),
        };
        self.try_call(Call::Shared(call), nothing).await
    }

    async fn fail(
        &mut self,
        key: String,
        reason: String,
        message: String,
        lifetime_ms: u64,
    ) -> Result<()> {
        let call = SharedCall::Fail {
            key,
            cause: Cause { reason, message },
            lifetime: millis(lifetime_ms),
        };
        self.call_or_trap(Call::Shared(call), nothing).await
    }
}
