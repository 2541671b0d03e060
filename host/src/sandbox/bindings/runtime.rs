//! The `runtime` interface.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::capwasm::plugin::runtime as wit;
use super::{Fallible, Guest, HeldQuery, millis, nothing, take};
use crate::kube::events::Event;
use crate::sandbox::call::{Call, Level, Reply};
use crate::sandbox::guest::MAX_RANDOM_BYTES;

fn event(type_: wit::EventType, reason: String, message: String) -> Event {
    let warning = type_ == wit::EventType::Warning;
    Event {
        warning,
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
        let lifetime = millis(lifetime_ms);
        let call = Call::MemoSet {
            key,
            value,
            lifetime,
            replace,
        };
        self.must_call(call, take!(Reply::Flag(was_set) => was_set))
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
        self.must_call(Call::Log(level, message), nothing).await
    }

    async fn event(
        &mut self,
        type_: wit::EventType,
        reason: String,
        message: String,
    ) -> Result<()> {
        let call = Call::Event(None, event(type_, reason, message));
        self.must_call(call, nothing).await
    }

    async fn event_on(
        &mut self,
        object: Resource<HeldQuery>,
        type_: wit::EventType,
        reason: String,
        message: String,
    ) -> Fallible<()> {
        let about = Some(self.peek(&object)?.clone());
        let call = Call::Event(about, event(type_, reason, message));
        self.try_call(call, nothing).await
    }

    async fn now(&mut self) -> Result<u64> {
        self.must_call(Call::Now, take!(Reply::Number(now) => now))
            .await
    }

    async fn random(&mut self, length: u32) -> Result<Vec<u8>> {
        let length = length.try_into()?;
        wasmtime::ensure!(
            length <= MAX_RANDOM_BYTES,
            "it asked for more than 64 KiB of random bytes"
        );
        self.must_call(Call::Random(length), take!(Reply::Bytes(bytes) => bytes))
            .await
    }

    async fn memo_get(&mut self, key: String) -> Result<Option<Vec<u8>>> {
        self.must_call(
            Call::MemoGet(key),
            take!(Reply::Bytes(bytes) => bytes, or none),
        )
        .await
    }

    async fn memo_set(&mut self, key: String, value: Vec<u8>, lifetime_ms: u64) -> Result<()> {
        self.memo_put(key, value, lifetime_ms, true).await.map(drop)
    }

    async fn memo_add(&mut self, key: String, value: Vec<u8>, lifetime_ms: u64) -> Result<bool> {
        self.memo_put(key, value, lifetime_ms, false).await
    }
}
