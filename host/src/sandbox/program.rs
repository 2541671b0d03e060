//! A compiled plugin, linked once and instantiated anew for each call.

use std::any::Any;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use wasmtime::component::Component;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

use super::bindings::PluginPre;
use super::call::{Call, HostCalls, Level};
use super::engine::Engine;
use super::fault::Fault;
use super::guest::Guest;
use super::limits::Limits;
use super::memory::Budget;
use crate::capi::Outcome;
use crate::util::{Period, Size};

/// What a call may copy out of the guest in addition to its body: names, headers and selectors.
const MAX_ARGUMENT_BYTES: usize = 4 * 1024 * 1024;
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(30);

/// The result of running a plugin's `reconcile`, and what that cost.
pub struct RunResult<H> {
    /// The handler of host calls that was passed in, as the plugin's calls have left it.
    pub host: H,
    pub result: Result<Outcome, Fault>,
    pub peak_memory: Size,
    pub cpu_time: Duration,
}

/// How a pass ended, in the form that a recording stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Returned(Outcome),
    Trapped(String),
    /// A limit stopped the plugin.
    Stopped(String),
}

impl<H> RunResult<H> {
    /// Replaces the host, as when a wrapper hands back what it wrapped.
    pub fn map_host<T>(self, unwrap: impl FnOnce(H) -> T) -> RunResult<T> {
        RunResult {
            host: unwrap(self.host),
            result: self.result,
            peak_memory: self.peak_memory,
            cpu_time: self.cpu_time,
        }
    }

    pub fn ending(&self) -> Ending {
        match self.result.clone() {
            Ok(outcome) => Ending::Returned(outcome),
            Err(Fault::Trap(cause)) => Ending::Trapped(cause),
            Err(Fault::Limit(cause) | Fault::Timeout(cause) | Fault::Cancelled(cause)) => {
                Ending::Stopped(cause)
            }
            Err(fault @ Fault::BudgetUsedUp { .. }) => Ending::Stopped(fault.to_string()),
        }
    }
}

pub struct Program(PluginPre<Guest>);

impl Program {
    /// Fails if the component lacks the exports, or imports what this host lacks.
    pub fn link(engine: &Engine, component: &Component) -> anyhow::Result<Self> {
        let linked = engine.linker.instantiate_pre(component)?;
        Ok(Self(PluginPre::new(linked)?))
    }

    /// Calls `describe`. The inner error is the plugin's own objection to `settings`.
    pub async fn describe(&self, settings: &str) -> Result<Result<String, String>, Fault> {
        let limits = Limits {
            wall_time: DESCRIBE_TIMEOUT,
            ..Limits::default()
        };
        let (mut store, was_preempted) = self.store(Guest::new(None, limits, Vec::new()));
        let call = async {
            let plugin = self.0.instantiate_async(&mut store).await?;
            plugin.call_describe(&mut store, &settings.into()).await
        };
        let (result, _) = run_with_time_limits(limits, &was_preempted, call).await;
        let printed = store.data().output.take_text();
        result.map_err(|error| to_fault(&error, store.data(), &printed))
    }

    /// Calls `reconcile` in a fresh instance, and gives `host` back however the plugin ends. If the
    /// future is dropped, the plugin stops and its memory returns to `budgets`.
    pub async fn reconcile<H: HostCalls>(
        &self,
        controller: &str,
        host: H,
        limits: Limits,
        budgets: Vec<Arc<Budget>>,
    ) -> RunResult<H> {
        let guest = Guest::new(Some(Box::new(host)), limits, budgets);
        let (mut store, was_preempted) = self.store(guest);
        let call = async {
            let plugin = self.0.instantiate_async(&mut store).await?;
            plugin.call_reconcile(&mut store, controller).await
        };
        let (result, cpu_time) = run_with_time_limits(limits, &was_preempted, call).await;

        let mut guest = store.into_data();
        let host: Box<dyn Any + Send> = guest.host.take().expect("it was put there above");
        let mut host: H = *host.downcast().expect("it was put there above");
        let printed = guest.output.take_text();
        if !printed.trim().is_empty() {
            // It is logged in one piece, so that a Secret of several lines is still redacted.
            _ = host.call(Call::Log(Level::Info, printed.clone())).await;
        }
        let result = result.map_err(|error| to_fault(&error, &guest, &printed));
        RunResult {
            host,
            result: result.map(Into::into),
            peak_memory: guest.memory.peak(),
            cpu_time,
        }
    }

    /// Returns a store, and a flag that is set whenever the guest has used up a time slice.
    fn store(&self, guest: Guest) -> (Store<Guest>, Arc<AtomicBool>) {
        let mut store = Store::new(self.0.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        // Twice the limit may be copied, so that a slightly large body is an error and not a trap.
        let copied = store.data().limits.body_size.0.saturating_mul(2);
        store.set_hostcall_fuel(copied.saturating_add(MAX_ARGUMENT_BYTES));
        store.set_epoch_deadline(1);
        let was_preempted = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&was_preempted);
        store.epoch_deadline_callback(move |_| {
            flag.store(true, Relaxed);
            Ok(UpdateDeadline::Yield(1))
        });
        (store, was_preempted)
    }
}

/// Drops `call` once it has used up its CPU time or wall time. CPU time is measured on the thread
/// while it polls, so neither waiting nor a busy machine counts against a guest.
async fn run_with_time_limits<T>(
    limits: Limits,
    was_preempted: &AtomicBool,
    call: impl Future<Output = wasmtime::Result<T>>,
) -> (wasmtime::Result<T>, Duration) {
    let exceeded = |name, limit| Err(Fault::limit_exceeded(name, Period(limit)).into());
    let mut call = pin!(call);
    let mut used = Duration::ZERO;
    // The time for which the guest was ready to run but had no thread.
    let mut runnable = Duration::ZERO;
    let mut preempted_at = None::<Instant>;
    let metered = poll_fn(|context| {
        runnable += preempted_at.map_or(Duration::ZERO, |at| at.elapsed());
        if used > limits.cpu_time {
            return Poll::Ready(exceeded("cpuTime", limits.cpu_time));
        }
        let began = thread_time();
        let poll = call.as_mut().poll(context);
        used += thread_time().saturating_sub(began);
        preempted_at = was_preempted.swap(false, Relaxed).then(Instant::now);
        poll
    });
    let result = match tokio::time::timeout(limits.wall_time, metered).await {
        Ok(result) => result,
        Err(_) if used + runnable > limits.wall_time / 2 => exceeded("wallTime", limits.wall_time),
        Err(_) => Err(Fault::timeout(Period(limits.wall_time)).into()),
    };
    (result, used)
}

fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// A trap is shown with the last error that the guest logged, or else with what it `printed`.
fn to_fault(error: &wasmtime::Error, guest: &Guest, printed: &str) -> Fault {
    if let Some(fault) = error.downcast_ref::<Fault>() {
        return fault.clone();
    }
    if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
        tracing::debug!(%backtrace, "the plugin trapped");
    }
    let cause = match error.downcast_ref::<Trap>() {
        Some(trap) => trap.to_string(),
        None => error.root_cause().to_string(),
    };
    let cause = cause.trim_start_matches("wasm trap: ");
    let printed = Some(printed.trim()).filter(|text| !text.is_empty());
    Fault::Trap(match guest.last_error.as_deref().or(printed) {
        Some(last_message) => format!("{cause}, after saying: {last_message}"),
        None => cause.into(),
    })
}
