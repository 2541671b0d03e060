//! Answers a plugin's calls for locks and for fetches that its passes share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::value::RawValue;

use super::host_state::HostState;
use super::target::invalid;
use crate::capi::Cause;
use crate::capi::rules::Stop;
use crate::kube::CallResult;
use crate::reconcile::locks::{Lock, LockGuard, LockKey, Locks, Sleeper};
use crate::reconcile::revision::memo::{Fetched, MemoValue};
use crate::sandbox::Reply;
use crate::sandbox::call::SharedCall;

const MAX_KEY_BYTES: usize = 1024;
const MAX_LOCKS: usize = 64;
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// A woken subject may no longer want the lock, and then wakes no other. The rest ask again after
/// this long.
const LOCK_RETRY: Duration = Duration::from_secs(30);
const FETCH_RETRY: Duration = Duration::from_secs(1);
const MAX_FAILURE_LIFETIME: Duration = Duration::from_secs(10);

/// The locks of one pass, which are released when this is dropped.
pub struct PassLocks {
    all: Arc<Locks>,
    plugin: Arc<str>,
    held: HashMap<LockKey, LockGuard>,
    /// The last lock that the pass has given up waiting for.
    pub missed: Option<Sleeper>,
}

impl PassLocks {
    pub fn new(all: Arc<Locks>, plugin: Arc<str>) -> Self {
        Self {
            all,
            plugin,
            held: HashMap::new(),
            missed: None,
        }
    }

    fn get(&self, key: &LockKey) -> CallResult<Arc<Lock>> {
        let (LockKey::Named(text) | LockKey::Fetch(text)) = key;
        if text.len() > MAX_KEY_BYTES {
            return Err(invalid(format!("a key is past {MAX_KEY_BYTES} bytes")));
        }
        if self.held.len() >= MAX_LOCKS {
            return Err(invalid(format!("a pass can hold {MAX_LOCKS} locks")));
        }
        Ok(self.all.get(&self.plugin, key.clone()))
    }
}

impl HostState {
    pub(super) async fn shared_call(&mut self, call: SharedCall) -> CallResult<Reply> {
        match call {
            SharedCall::Lock(key) => self.lock(LockKey::Named(key)).await?,
            SharedCall::TryLock(key) => {
                let key = LockKey::Named(key);
                let guard = self.locks.get(&key)?.try_acquire();
                let is_taken = guard.is_some();
                self.locks.held.extend(guard.map(|guard| (key, guard)));
                return Ok(Reply::Flag(is_taken));
            }
            SharedCall::Unlock(key) => drop(self.locks.held.remove(&LockKey::Named(key))),
            SharedCall::Get { key, member } => return self.fetched(&key, member.as_deref()).await,
            SharedCall::Put {
                key,
                value,
                lifetime,
            } => self.store_fetched(&key, parse(value)?, lifetime),
            SharedCall::Fail {
                key,
                cause,
                lifetime,
            } => {
                let failure = Fetched::Failure {
                    cause: self.sanitize_cause(cause),
                    is_outage: self.backend.is_down(),
                };
                self.store_fetched(&key, failure, lifetime.min(MAX_FAILURE_LIFETIME));
            }
        }
        Ok(Reply::Nothing)
    }

    async fn lock(&mut self, key: LockKey) -> CallResult<()> {
        if self.locks.held.contains_key(&key) {
            return Err(invalid("this pass already holds that lock"));
        }
        let lock = self.locks.get(&key)?;
        let Some(guard) = lock.acquire(LOCK_PATIENCE.min(self.patience())).await else {
            self.locks.missed = Some(Sleeper::new(lock));
            // The key is left out, since it may name what another namespace uses.
            return Err(self.stopped(Stop::Pending {
                reason: "WaitingForLock",
                message: "another object is at a step that only one may take at a time".into(),
                delay: Some(LOCK_RETRY),
            }));
        };
        self.locks.held.insert(key, guard);
        Ok(())
    }

    /// Returns a shared result, or nothing once this pass has been picked to fetch it.
    async fn fetched(&mut self, key: &str, member: Option<&str>) -> CallResult<Reply> {
        let key = self.fetch_key(key);
        let lock_key = LockKey::Fetch(key.clone());
        if let Some(reply) = self.read_fetched(&key, member)? {
            return Ok(reply);
        }
        if self.locks.held.contains_key(&lock_key) {
            return Ok(Reply::Nothing);
        }
        let guard = self.locks.get(&lock_key)?.acquire(self.patience()).await;
        if let Some(reply) = self.read_fetched(&key, member)? {
            return Ok(reply);
        }
        let Some(guard) = guard else {
            return Err(self.stopped(Stop::Pending {
                reason: "WaitingForBackend",
                message: "the backend has not yet answered another object's request".into(),
                delay: Some(FETCH_RETRY),
            }));
        };
        self.locks.held.insert(lock_key, guard);
        Ok(Reply::Nothing)
    }

    fn read_fetched(&mut self, key: &str, member: Option<&str>) -> CallResult<Option<Reply>> {
        let environment = Arc::clone(&self.environment);
        let memo = environment.memo.lock();
        let Some((fetched, delay)) = memo.fetched(key, Instant::now()) else {
            return Ok(None);
        };
        let json = match (fetched, member) {
            (Fetched::Object(members), Some(name)) => {
                members.get(name).map_or("null", |it| it.get()).into()
            }
            (Fetched::Object(members), None) => {
                serde_json::to_string(members).expect("the members are JSON")
            }
            (Fetched::Other(value), None) => value.get().into(),
            (Fetched::Other(_), Some(_)) => return Err(invalid("the result has no members")),
            (Fetched::Failure { cause, is_outage }, _) => {
                self.backend.note_shared_failure(*is_outage);
                let Cause { reason, message } = cause.clone();
                return Err(self.stopped(Stop::Failed {
                    reason,
                    message,
                    delay,
                }));
            }
        };
        Ok(Some(Reply::Json(json)))
    }

    fn store_fetched(&mut self, key: &str, fetched: Fetched, lifetime: Duration) {
        let key = self.fetch_key(key);
        let namespace = &self.subject.stored().key.namespace;
        let value = MemoValue::Fetched(fetched);
        let mut memo = self.environment.memo.lock();
        memo.set(namespace, &key, value, lifetime, Instant::now());
        self.locks.held.remove(&LockKey::Fetch(key));
    }

    /// The key has the namespace, so that no tenant gets what another's credentials have fetched.
    fn fetch_key(&self, key: &str) -> String {
        format!("\0{}/{key}", self.subject.stored().key.namespace)
    }

    /// Returns how long a pass can wait for another, and still have time for its own work.
    fn patience(&self) -> Duration {
        self.environment.limits.wall_time / 4
    }
}

fn parse(json: String) -> CallResult<Fetched> {
    let parsed = if json.trim_start().starts_with('{') {
        serde_json::from_str(&json).map(Fetched::Object)
    } else {
        RawValue::from_string(json).map(Fetched::Other)
    };
    parsed.map_err(|_| invalid("the result of a fetch must be JSON"))
}
