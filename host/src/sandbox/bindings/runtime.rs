//! Implements the WIT interface `runtime`.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::capwasm::plugin::runtime as wit;
use super::{Fallible, Guest, QueryResource, millis, nothing, take};
use crate::kube::events::Event;
use crate::sandbox::call::{Call, Level, Reply};
use crate::sandbox::guest::MAX_RANDOM_BYTES;

fn event(type_: wit::EventType, reason: String, message: String) -> Event {
    Event {
        warning: type_ == wit::EventType::Warning,
        reason,
        message,
    }
}

impl Guest {
    async fn memo_put(
        &mut self,
        key: String,
        value: Vec<u8>,
        lifetime_ms: u64,
        replace: bool,
    ) -> Result<bool> {
        let call = Call::MemoSet {
            key,
            value,
            lifetime: millis(lifetime_ms),
            replace,
        };
        self.call_or_trap(call, take!(Reply::Flag(was_set) => was_set))
            .await
    }
}

impl wit::Host for Guest {
    async fn log(&mut self, level: wit::Level, message: String) -> Result<()> {
        let level = match level {
            wit::Level::Debug => Level::Debug,
            wit::Level::Info => Level::Info,
            wit::Level::Warn => Level::Warn,
            wit::Level::Error => Level::Error,
        };
        self.call_or_trap(Call::Log(level, message), nothing).await
    }

    async fn event(
        &mut self,
        type_: wit::EventType,
        reason: String,
        message: String,
    ) -> Result<()> {
        let call = Call::Event(None, event(type_, reason, message));
        self.call_or_trap(call, nothing).await
    }

    async fn event_on(
        &mut self,
        object: Resource<QueryResource>,
        type_: wit::EventType,
        reason: String,
        message: String,
    ) -> Fallible<()> {
        let about = Some(self.resource(&object)?.clone());
        let call = Call::Event(about, event(type_, reason, message));
        self.try_call(call, nothing).await
    }

    async fn now(&mut self) -> Result<u64> {
        self.call_or_trap(Call::Now, take!(Reply::Number(now) => now))
            .await
    }

    async fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        let length = length.try_into()?;
        wasmtime::ensure!(
            length <= MAX_RANDOM_BYTES,
            "it asked for more than 64 KiB of random bytes"
        );
        self.call_or_trap(Call::Random(length), take!(Reply::Bytes(bytes) => bytes))
            .await
    }

    async fn memo_get(&mut self, key: String) -> Result<Option<Vec<u8>>> {
        let take = take!(Reply::Bytes(bytes) => bytes, or none);
        self.call_or_trap(Call::MemoGet(key), take).await
    }

    async fn memo_set(&mut self, key: String, value: Vec<u8>, lifetime_ms: u64) -> Result<()> {
        self.memo_put(key, value, lifetime_ms, true).await.map(drop)
    }

    async fn memo_add(&mut self, key: String, value: Vec<u8>, lifetime_ms: u64) -> Result<bool> {
        self.memo_put(key, value, lifetime_ms, false).await
    }
}
