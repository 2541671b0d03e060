//! A compiled plugin, linked once and instantiated anew for each call.

use std::any::Any;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use wasmtime::component::Component;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};

use super::Ending;
use super::bindings::PluginPre;
use super::call::{Call, HostCalls, Level};
use super::engine::Engine;
use super::fault::Fault;
use super::guest::Guest;
use super::limits::Limits;
use super::memory::Budget;
use crate::capi::outcome::Outcome;
use crate::util::units::{Period, Size};

/// What a call may copy out of the guest beyond its body: names, headers, selectors.
const ARGUMENT_ALLOWANCE: usize = 4 * 1024 * 1024;

/// What a pass leaves behind.
pub struct Ended<H> {
    /// With whatever the pass did to it.
    pub host: H,
    pub result: Result<Outcome, Fault>,
    pub peak_memory: Size,
    pub cpu_time: Duration,
}

impl<H> Ended<H> {
    pub fn ending(&self) -> Ending {
        match self.result.clone() {
            Ok(outcome) => Ending::Returned(outcome),
            Err(Fault::Trap(cause)) => Ending::Trapped(cause),
            Err(Fault::Limit(cause) | Fault::Timeout(cause)) => Ending::Stopped(cause),
            Err(crowded @ Fault::Crowded { .. }) => Ending::Stopped(crowded.to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Program(PluginPre<Guest>);

impl Program {
    /// Fails if the component lacks the exports, or imports what this host lacks.
    pub fn link(engine: &Engine, component: &Component) -> anyhow::Result<Self> {
        Ok(Self(PluginPre::new(
            engine.linker.instantiate_pre(component)?,
        )?))
    }

    /// The inner error is the plugin's own objection to `settings`.
    pub async fn describe(&self, settings: &str) -> Result<Result<String, String>, Fault> {
        let limits = Limits {
            wall_time: Duration::from_secs(30),
            ..Limits::default()
        };
        let (mut store, was_preempted) = self.store(Guest::new(None, limits, Vec::new()), limits);
        let call = async {
            let plugin = self.0.instantiate_async(&mut store).await?;
            plugin.call_describe(&mut store, &settings.into()).await
        };
        let (result, _) = within(limits, &was_preempted, call).await;
        let printed = store.data().output.take_text();
        let words = store.data().last_error.as_deref().or(last_words(&printed));
        result.map_err(|error| fault(&error, words))
    }

    pub async fn reconcile<H: HostCalls>(
        &self,
        controller: &str,
        host: H,
        limits: Limits,
        budgets: Vec<Arc<Budget>>,
    ) -> Ended<H> {
        let (mut store, was_preempted) =
            self.store(Guest::new(Some(Box::new(host)), limits, budgets), limits);
        let call = async {
            let plugin = self.0.instantiate_async(&mut store).await?;
            plugin.call_reconcile(&mut store, controller).await
        };
        let (result, cpu_time) = within(limits, &was_preempted, call).await;

        let mut guest = store.into_data();
        let host: Box<dyn Any + Send> = guest.host.take().expect("it was put there above");
        let mut host: H = *host.downcast().expect("it was put there above");
        let printed = guest.output.take_text();
        if !printed.trim().is_empty() {
            // In one piece, so that a Secret of several lines is recognised.
            _ = host.call(Call::Log(Level::Info, printed.clone())).await;
        }
        let words = guest.last_error.as_deref().or(last_words(&printed));
        Ended {
            host,
            result: result.map(Into::into).map_err(|error| fault(&error, words)),
            peak_memory: guest.memory.peak(),
            cpu_time,
        }
    }

    /// The flag is set whenever the guest has used up a time slice.
    fn store(&self, guest: Guest, limits: Limits) -> (Store<Guest>, Arc<AtomicBool>) {
        let mut store = Store::new(self.0.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        // Twice the body, so that one which is just too large is an error and no trap.
        let copied = limits.body_size.0.saturating_mul(2);
        store.set_hostcall_fuel(copied.saturating_add(ARGUMENT_ALLOWANCE));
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

/// Drops `call` once it has used its time. The processor time is the thread's own
/// while it polls, so neither waiting nor a busy machine counts against a guest.
async fn within<T>(
    limits: Limits,
    was_preempted: &AtomicBool,
    call: impl Future<Output = wasmtime::Result<T>>,
) -> (wasmtime::Result<T>, Duration) {
    let over = |name, limit| Err(Fault::over(name, Period(limit)).into());
    let mut call = pin!(call);
    let mut used = Duration::ZERO;
    // The time in which the guest could have gone on, had it been given a thread.
    let (mut runnable, mut preempted_at) = (Duration::ZERO, None::<Instant>);
    let metered = poll_fn(|context| {
        runnable += preempted_at.map_or(Duration::ZERO, |at| at.elapsed());
        if used > limits.cpu_time {
            return Poll::Ready(over("cpuTime", limits.cpu_time));
        }
        let began = thread_time();
        let poll = call.as_mut().poll(context);
        used += thread_time().saturating_sub(began);
        preempted_at = was_preempted.swap(false, Relaxed).then(Instant::now);
        poll
    });
    let result = tokio::time::timeout(limits.wall_time, metered).await;
    let result = match result {
        Ok(result) => result,
        Err(_) if used + runnable > limits.wall_time / 2 => over("wallTime", limits.wall_time),
        Err(_) => Err(Fault::timeout(Period(limits.wall_time)).into()),
    };
    (result, used)
}

fn thread_time() -> Duration {
    (clock_gettime(ClockId::ThreadCPUTime).try_into()).unwrap_or_default()
}

fn last_words(printed: &str) -> Option<&str> {
    Some(printed.trim()).filter(|words| !words.is_empty())
}

fn fault(error: &wasmtime::Error, last_words: Option<&str>) -> Fault {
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
    Fault::Trap(match last_words {
        Some(words) => format!("{cause}, after saying: {words}"),
        None => cause.into(),
    })
}
