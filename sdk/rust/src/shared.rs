//! Locks and fetches that a plugin's passes share. They do not reach the hosts of other shards.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host::{self, SharedCall};
use crate::{Done, Progress, Result, ready};

/// A lock that keeps the plugin's other passes out of a step. It is released when it is dropped,
/// and at the latest when the pass has ended, by a panic too.
#[derive(Debug)]
#[must_use]
pub struct Lease(String);

impl Lease {
    /// Takes the lock. If another pass keeps it for more than a few seconds, this returns a wait,
    /// and the subject gets another pass when the lock is free.
    pub fn acquire(key: &str) -> Result<Progress<Self>> {
        Progress::of(call(SharedCall::Lock(key)).map(|_| Self(key.to_owned())))
    }

    /// Takes the lock if it is free. A key of more than 1 KiB is never free.
    pub fn take(key: &str) -> Option<Self> {
        let is_taken = call(SharedCall::TryLock(key)) == Ok(Some(true.into()));
        is_taken.then(|| Self(key.to_owned()))
    }

    /// Keeps the lock until the pass has ended and its changes to the subject are written.
    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = call(SharedCall::Unlock(&self.0));
    }
}

/// Returns what `fetch` returns, and shares that with the passes of the same namespace for
/// `lifetime`. Only one of them fetches, while the others wait. A failure is shared too, by its
/// reason and message, for at most ten seconds.
///
/// `key` must cover all that the result depends on, such as the server and the account.
pub fn fetch<T: Serialize + DeserializeOwned>(
    key: &str,
    lifetime: Duration,
    fetch: impl FnOnce() -> Result<T>,
) -> Result<Progress<T>> {
    Ok(Done(match ready!(get(key, None)?) {
        Some(shared) => serde_json::from_value(shared)?,
        None => share(key, lifetime, fetch())?,
    }))
}

/// Works like [`fetch`] for a map, and returns one of its entries. A pass that does not fetch
/// decodes only that entry, so every machine can find itself in one long list.
pub fn fetch_member<T: Serialize + DeserializeOwned>(
    key: &str,
    member: &str,
    lifetime: Duration,
    fetch: impl FnOnce() -> Result<BTreeMap<String, T>>,
) -> Result<Progress<Option<T>>> {
    Ok(Done(match ready!(get(key, Some(member))?) {
        Some(shared) => serde_json::from_value(shared)?,
        None => share(key, lifetime, fetch())?.remove(member),
    }))
}

/// Drops the result of a fetch, so that the next pass that wants it fetches again.
pub fn forget(key: &str) -> Result<()> {
    call(SharedCall::Put(key, &Value::Null, Duration::ZERO)).map(drop)
}

fn get(key: &str, member: Option<&str>) -> Result<Progress<Option<Value>>> {
    Progress::of(call(SharedCall::Get(key, member)))
}

fn share<T: Serialize>(key: &str, lifetime: Duration, result: Result<T>) -> Result<T> {
    match &result {
        Ok(value) => call(SharedCall::Put(
            key,
            &serde_json::to_value(value)?,
            lifetime,
        ))?,
        Err(error) => call(SharedCall::Fail(key, error, lifetime))?,
    };
    result
}

fn call(call: SharedCall<'_>) -> Result<Option<Value>> {
    host::with(|host| host.shared(call))
}
