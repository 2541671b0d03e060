//! The host's state for one instance: its WASI context, its resources and its use of the limits.

use std::sync::Arc;

use wasmtime::component::{Resource, ResourceTable};
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::call::{Call, HostCalls, Level, Reply};
use super::fault::Fault;
use super::limits::Limits;
use super::memory::{Account, Budget, Charge};
use super::output::Output;
use crate::kube::{CallResult, Code};

/// The most queries, requests, errors and WASI streams that may exist at once.
const MAX_RESOURCES: usize = 4096;
pub const MAX_RANDOM_BYTES: usize = 64 * 1024;

/// The value behind a WIT resource, and the memory that was charged for it.
pub struct HostResource<T> {
    value: T,
    charge: Charge,
}

pub struct Guest {
    /// This is `None` during `describe`.
    pub host: Option<Box<dyn HostCalls>>,
    pub memory: Account,
    pub output: Output,
    /// The last line logged as an error. An SDK logs a panic's message before it traps.
    pub last_error: Option<String>,
    pub limits: Limits,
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
        if let Some(inputs) = host.as_ref().and_then(|host| host.wasi_inputs()) {
            inputs.install(&mut wasi);
        }
        wasi.stdout(output.clone()).stderr(output.clone());
        wasi.allow_tcp(false).allow_udp(false);
        wasi.allow_ip_name_lookup(false);
        wasi.max_random_size(MAX_RANDOM_BYTES as u64);
        Self {
            host,
            memory: Account::new(limits.memory, budgets),
            output,
            last_error: None,
            limits,
            calls: 0,
            table,
            wasi: wasi.build(),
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
            Err(error) => match error.code {
                Code::LimitExceeded => Err(Fault::Limit(error.message).into()),
                Code::Cancelled => Err(Fault::Cancelled(error.message).into()),
                _ => Ok(Err(error)),
            },
            reply => Ok(reply),
        }
    }

    fn count(&mut self, call: &Call) -> Result<(), Fault> {
        match call {
            _ if Call::PASS_INPUTS.contains(call) => return Ok(()),
            Call::Log(level, message) => {
                self.output.charge_line(message.len())?;
                if *level == Level::Error {
                    self.last_error = Some(message.clone());
                }
            }
            Call::Event(_, event) => {
                let bytes = event.reason.len() + event.message.len();
                self.output.charge_line(bytes)?;
            }
            _ => {}
        }
        self.calls += 1;
        if self.calls > self.limits.host_calls {
            return Err(Fault::limit_exceeded("hostCalls", self.limits.host_calls));
        }
        Ok(())
    }

    /// Creates a resource for the guest, and charges it `bytes` of memory.
    pub fn add_resource<T: Send + 'static>(
        &mut self,
        value: T,
        bytes: usize,
    ) -> wasmtime::Result<Resource<HostResource<T>>> {
        if self.host.is_none() {
            return Err(called_from_describe().into());
        }
        let charge = self.memory.hold(bytes)?;
        self.add_to_table(HostResource { value, charge })
    }

    /// Creates a resource without a charge, for the types that WASI's own functions look up.
    pub fn add_to_table<T: Send + 'static>(&mut self, value: T) -> wasmtime::Result<Resource<T>> {
        let full = |_| Fault::Limit(format!("it holds more than {MAX_RESOURCES} resources"));
        Ok(self.table.push(value).map_err(full)?)
    }

    /// Creates a `pollable` of WASI, which owns `source`.
    pub fn add_pollable(
        &mut self,
        source: impl Pollable,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        let source = self.add_to_table(source)?;
        subscribe(&mut self.table, source)
    }

    pub fn resource<T: 'static>(&self, handle: &Resource<HostResource<T>>) -> wasmtime::Result<&T> {
        Ok(&self.table.get(handle)?.value)
    }

    /// Changes a resource, and charges the guest `bytes` more.
    pub fn update<T: 'static, R>(
        &mut self,
        handle: &Resource<HostResource<T>>,
        bytes: usize,
        edit: impl FnOnce(&mut T) -> R,
    ) -> wasmtime::Result<R> {
        let resource = self.table.get_mut(handle)?;
        resource.charge.add(bytes)?;
        Ok(edit(&mut resource.value))
    }

    pub fn remove_resource<T: 'static>(
        &mut self,
        handle: Resource<HostResource<T>>,
    ) -> wasmtime::Result<T> {
        Ok(self.table.delete(handle)?.value)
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
        Call::SetState(json) | Call::ClaimAddress(json) => json.len(),
        Call::StageEdit(edit) | Call::Update(_, _, edit) => edit.after.len(),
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
