//! The host's side of one instance: its WASI, its resources and its allowances.

use std::sync::Arc;

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::call::{Call, HostCalls, Level, Reply};
use super::fault::Fault;
use super::limits::Limits;
use super::memory::{Account, Budget};
use super::output::Output;
use super::wasi_ambient;
use crate::kube::error::{CallResult, Code};

/// Queries, requests, errors and WASI's streams that are alive at once.
const MAX_RESOURCES: usize = 4096;
pub const MAX_RANDOM_BYTES: usize = 64 * 1024;

/// The value behind a resource, and what it has been charged for.
pub struct Held<T> {
    value: T,
    bytes: usize,
}

pub struct Guest {
    /// There is none during `describe`.
    pub host: Option<Box<dyn HostCalls>>,
    pub memory: Account,
    pub output: Output,
    /// An SDK logs a panic's message before it traps.
    pub last_error: Option<String>,
    limits: Limits,
    calls: usize,
    table: ResourceTable,
    wasi: WasiCtx,
}

impl Guest {
    pub fn new(
        host: Option<Box<dyn HostCalls>>,
        limits: Limits,
        budgets: Vec<Arc<Budget>>,
    ) -> Self {
        let output = Output::new(limits.log_volume);
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_RESOURCES);
        let mut wasi = WasiCtx::builder();
        if let Some(ambient) = host.as_ref().and_then(|host| host.ambient()) {
            wasi_ambient::install(ambient, &mut wasi);
        }
        let wasi = wasi
            .stdout(output.clone())
            .stderr(output.clone())
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES as u64)
            .build();
        Self {
            host,
            memory: Account::new(limits.memory, budgets),
            output,
            last_error: None,
            limits,
            calls: 0,
            table,
            wasi,
        }
    }

    /// The outer error is a trap; the inner one is the plugin's to handle.
    pub async fn call(&mut self, call: Call) -> wasmtime::Result<CallResult<Reply>> {
        self.count(&call)?;
        let limit = self.limits.body_size;
        let too_large =
            |what| Code::TooLarge.because(format!("{what} is past limits.bodySize, {limit}"));
        let host = match (self.host.as_mut(), &call) {
            (Some(host), _) => host,
            (None, Call::Log(..)) => return Ok(Ok(Reply::Nothing)),
            (None, _) => return Err(called_from_describe().into()),
        };
        if request_size(&call) > limit.0 {
            return Ok(Err(too_large("the request")));
        }
        let is_read = matches!(call, Call::Get(_) | Call::List(_) | Call::BootstrapData);
        match host.call(call).await {
            Ok(reply) if is_read && reply_size(&reply) > limit.0 => {
                Ok(Err(too_large("the result")))
            }
            Err(error) if error.code == Code::LimitExceeded => {
                Err(Fault::Limit(error.message).into())
            }
            result => Ok(result),
        }
    }

    fn count(&mut self, call: &Call) -> Result<(), Fault> {
        match call {
            _ if Call::STANDING.contains(call) => return Ok(()),
            Call::Log(level, message) => {
                self.output.spend_line(message.len())?;
                if *level == Level::Error {
                    self.last_error = Some(message.clone());
                }
            }
            Call::Event(_, event) => self
                .output
                .spend_line(event.reason.len() + event.message.len())?,
            _ => {}
        }
        self.calls += 1;
        if self.calls > self.limits.host_calls {
            return Err(Fault::over("hostCalls", self.limits.host_calls));
        }
        Ok(())
    }

    /// Hands the guest a resource that keeps `bytes` of the host's memory.
    pub fn hold<T: Send + 'static>(
        &mut self,
        value: T,
        bytes: usize,
    ) -> wasmtime::Result<Resource<Held<T>>> {
        if self.host.is_none() {
            return Err(called_from_describe().into());
        }
        self.memory.charge(bytes)?;
        let full = |_| Fault::Limit(format!("it holds more than {MAX_RESOURCES} resources"));
        Ok(self.table.push(Held { value, bytes }).map_err(full)?)
    }

    pub fn peek<T: 'static>(&self, handle: &Resource<Held<T>>) -> wasmtime::Result<&T> {
        Ok(&self.table.get(handle)?.value)
    }

    /// Changes a resource, which thereby keeps `bytes` more.
    pub fn edit<T: 'static>(
        &mut self,
        handle: &Resource<Held<T>>,
        bytes: usize,
        edit: impl FnOnce(&mut T),
    ) -> wasmtime::Result<()> {
        let held = self.table.get_mut(handle)?;
        self.memory.charge(bytes)?;
        held.bytes += bytes;
        edit(&mut held.value);
        Ok(())
    }

    pub fn release<T: 'static>(&mut self, handle: Resource<Held<T>>) -> wasmtime::Result<T> {
        let held = self.table.delete(handle)?;
        self.memory.refund(held.bytes);
        Ok(held.value)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

fn called_from_describe() -> Fault {
    Fault::Trap("describe may make no host call but log".into())
}

fn request_size(call: &Call) -> usize {
    match call {
        Call::Stage(json) | Call::Create(_, json) | Call::Patch(_, json) => json.len(),
        Call::Http(request) => request.body.len(),
        Call::SetReader(Some(reader)) => {
            reader.user.len() + reader.secrets.iter().map(String::len).sum::<usize>()
        }
        _ => 0,
    }
}

fn reply_size(reply: &Reply) -> usize {
    match reply {
        Reply::Json(json) => json.len(),
        Reply::Page { items, .. } => items.iter().map(String::len).sum(),
        Reply::Bootstrap { data, .. } => data.len(),
        _ => 0,
    }
}
