//! The fake host's locks and shared fetches. It runs one pass at a time, so none waits for another.

use std::time::Duration;

use serde_json::Value;

use super::fake_pass::FakePass;
use crate::host::SharedCall;
use crate::rules::Stop;
use crate::{Result, secs};

impl FakePass {
    pub fn shared_call(&mut self, call: SharedCall<'_>) -> Result<Option<Value>> {
        match call {
            SharedCall::Lock(key) if self.locks.contains(key) => {
                let message = "this pass already holds that lock".to_owned();
                return Err(self.stopped(Stop::Invalid(message)));
            }
            SharedCall::Lock(key) if self.try_lock(key) => {}
            SharedCall::Lock(_) => {
                return Err(self.stopped(Stop::Pending {
                    reason: "WaitingForLock",
                    message: "another object holds the lock".to_owned(),
                    delay: Some(secs(30)),
                }));
            }
            SharedCall::TryLock(key) => return Ok(Some(self.try_lock(key).into())),
            SharedCall::Unlock(key) => drop(self.locks.remove(key)),
            SharedCall::Get(key, member) => return self.fetched(key, member),
            SharedCall::Put(key, value, lifetime) => self.share(key, Ok(value.clone()), lifetime),
            SharedCall::Fail(key, error, lifetime) => {
                self.share(key, Err(error.clone()), lifetime.min(secs(10)));
            }
        }
        Ok(None)
    }

    fn try_lock(&mut self, key: &str) -> bool {
        !self.state.foreign_locks.contains(key) && self.locks.insert(key.to_owned())
    }

    fn fetched(&mut self, key: &str, member: Option<&str>) -> Result<Option<Value>> {
        let key = (self.namespace().to_owned(), key.to_owned());
        let now = self.state.now;
        match self
            .state
            .fetched
            .get(&key)
            .filter(|it| now < it.1)
            .cloned()
        {
            None => Ok(None),
            Some((Ok(value), _)) => Ok(Some(member.map_or(&value, |name| &value[name]).clone())),
            Some((Err(error), expiry)) => Err(self.stopped(Stop::Failed {
                reason: error.reason().to_owned(),
                message: error.to_string(),
                delay: expiry - now,
            })),
        }
    }

    fn share(&mut self, key: &str, result: Result<Value>, lifetime: Duration) {
        let key = (self.namespace().to_owned(), key.to_owned());
        let expiry = self.state.now.saturating_add(lifetime);
        self.state.fetched.insert(key, (result, expiry));
    }
}
