//! Translates between the types generated from the WIT and the host's own. Nothing outside this
//! folder depends on a version of the WIT.

mod http;
mod kube;
mod operation;
mod pass;
mod runtime;
mod shared;

use std::time::Duration;

use wasmtime::component::Resource;

use self::capwasm::plugin::types;
use super::call::{Call, HttpRequest, HttpResponse, Query, Reply};
use super::guest::{Guest, HostResource};
use crate::capi::{Cause, outcome};
use crate::kube::CallError;
use crate::util::units::LONGEST_DELAY;

pub type ErrorResource = HostResource<CallError>;
pub type QueryResource = HostResource<Query>;
pub type RequestResource = HostResource<HttpRequest>;
pub type ResponseResource = HostResource<HttpResponse>;

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: { default: async | trappable },
    exports: { default: async },
    with: {
        "capwasm:plugin/types.error": ErrorResource,
        "capwasm:plugin/kube.query": QueryResource,
        "capwasm:plugin/http.request": RequestResource,
        "capwasm:plugin/http.response": ResponseResource,
    },
});

/// The outer error is a trap; the inner one goes to the plugin.
type Fallible<T> = wasmtime::Result<Result<T, Resource<ErrorResource>>>;

impl Guest {
    /// Makes a call, and extracts the expected value from the reply with `take`.
    async fn try_call<T>(
        &mut self,
        call: Call,
        take: impl FnOnce(Reply) -> Option<T>,
    ) -> Fallible<T> {
        Ok(match self.call(call).await? {
            Ok(reply) => Ok(take(reply)
                .ok_or_else(|| wasmtime::format_err!("the host gave the wrong reply"))?),
            Err(error) => {
                let bytes = error.message.len();
                Err(self.add_resource(error, bytes)?)
            }
        })
    }

    /// Makes a call for a WIT function that cannot return an error, and traps if it fails.
    async fn call_or_trap<T>(
        &mut self,
        call: Call,
        take: impl FnOnce(Reply) -> Option<T>,
    ) -> wasmtime::Result<T> {
        match self.try_call(call, take).await? {
            Ok(value) => Ok(value),
            Err(error) => Err(self.remove_resource(error)?.into()),
        }
    }
}

/// Takes the value out of one variant of [`Reply`].
macro_rules! take {
    ($variant:pat => $value:expr) => {
        |reply| match reply {
            $variant => Some($value),
            _ => None,
        }
    };
    ($variant:pat => $value:expr, or none) => {
        |reply| match reply {
            $variant => Some(Some($value)),
            Reply::Nothing => Some(None),
            _ => None,
        }
    };
}
use take;

fn nothing(reply: Reply) -> Option<()> {
    (reply == Reply::Nothing).then_some(())
}

fn millis(count: u64) -> Duration {
    Duration::from_millis(count).min(LONGEST_DELAY)
}

impl From<types::Outcome> for outcome::Outcome {
    fn from(outcome: types::Outcome) -> Self {
        let cause = |reason, message| Cause { reason, message };
        match outcome {
            types::Outcome::Done => Self::Done,
            types::Outcome::Wait(wait) => Self::Wait {
                cause: cause(wait.reason, wait.message),
                delay: wait.delay_ms.map(millis),
            },
            types::Outcome::Failure(failure) => Self::Failure {
                cause: cause(failure.reason, failure.message),
                retry: failure.retry,
            },
        }
    }
}

impl types::Host for Guest {}

impl types::HostError for Guest {
    async fn code(&mut self, error: Resource<ErrorResource>) -> wasmtime::Result<String> {
        Ok(self.resource(&error)?.code.as_str().into())
    }

    async fn message(&mut self, error: Resource<ErrorResource>) -> wasmtime::Result<String> {
        Ok(self.resource(&error)?.message.clone())
    }

    async fn status(&mut self, error: Resource<ErrorResource>) -> wasmtime::Result<Option<u16>> {
        Ok(self.resource(&error)?.status)
    }

    async fn reason(&mut self, error: Resource<ErrorResource>) -> wasmtime::Result<Option<String>> {
        Ok(self.resource(&error)?.reason.clone())
    }

    async fn drop(&mut self, error: Resource<ErrorResource>) -> wasmtime::Result<()> {
        self.remove_resource(error).map(drop)
    }
}
