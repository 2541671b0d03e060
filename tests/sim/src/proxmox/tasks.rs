//! Asynchronous tasks, which continue after their call has been answered.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    Datacenter, Effect, Pending,
    error::{Error, Result},
    hypervisor::Hardware,
    server::State,
};
use crate::{delay::delay, fault::Rule};

const LOCK_RETRY: Duration = Duration::from_millis(5);

#[derive(Clone, Debug)]
pub struct Task {
    pub upid: String,
    pub node: String,
    /// The task's type, such as `qmclone`.
    pub kind: &'static str,
    /// A VM's ID, which for a clone is the template's, or a storage's name, or empty.
    pub id: String,
    /// `OK`, `WARNINGS: 1` or an error, once it has ended.
    pub exit: Option<String>,
    /// The token that started it.
    pub user: String,
    pub(super) expired: bool,
    locks: Option<u32>,
}

impl Task {
    fn locks(&self, vm: u32) -> bool {
        self.locks == Some(vm) && self.exit.is_none()
    }
}

type Step<T> = Box<dyn FnOnce(&mut Datacenter) -> T + Send>;

/// A task that has yet to start.
pub struct Work {
    pub node: String,
    pub kind: &'static str,
    pub id: String,
    /// The VM whose lock file it holds while it runs.
    pub locks: Option<u32>,
    pub finish: Step<Result<()>>,
    /// Undoes what the call did, if the task fails.
    pub undo: Option<Step<()>>,
}

impl Work {
    pub fn new(
        node: &str,
        kind: &'static str,
        id: impl ToString,
        finish: impl FnOnce(&mut Datacenter) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            node: node.into(),
            kind,
            id: id.to_string(),
            locks: None,
            finish: Box::new(finish),
            undo: None,
        }
    }
}

#[derive(Default)]
pub struct Tasks(Vec<Task>);

impl Tasks {
    pub fn all(&self) -> &[Task] {
        &self.0
    }

    /// Whether a task holds the VM's lock file, or waits for it.
    pub fn locks(&self, vm: u32) -> bool {
        self.0.iter().any(|task| task.locks(vm))
    }

    pub fn forget(&mut self) {
        self.0.iter_mut().for_each(|task| task.expired = true);
    }

    /// Starts a task, and returns its ID (UPID).
    pub fn start(
        &mut self,
        state: Arc<Mutex<State>>,
        user: &str,
        work: Work,
        fault: Option<(Arc<Rule>, Effect)>,
    ) -> String {
        let Work { node, kind, id, .. } = &work;
        let number = self.0.len();
        // A node that has been up for over 497 days has nine digits here.
        let uptime = 0x1_0000_0000_u64 + number as u64;
        let pid = 0x1000 + number;
        let now = jiff::Timestamp::now().as_second();
        let upid = format!("UPID:{node}:{pid:08X}:{uptime:08X}:{now:08X}:{kind}:{id}:{user}:");
        self.0.push(Task {
            upid: upid.clone(),
            node: node.clone(),
            kind,
            id: id.clone(),
            exit: None,
            user: user.into(),
            expired: matches!(fault, Some((_, Effect::ExpireTask))),
            locks: work.locks,
        });
        tokio::spawn(run(state, number, work, fault));
        upid
    }
}

async fn run(
    state: Arc<Mutex<State>>,
    number: usize,
    work: Work,
    fault: Option<(Arc<Rule>, Effect)>,
) {
    let locked = match work.locks {
        Some(vm) => await_lock(&state, vm, number).await,
        None => Ok(()),
    };
    if let Some((rule, Effect::HoldTask)) = &fault {
        rule.record_hit();
        rule.lifted.cancelled().await;
    }
    if locked.is_ok() {
        let duration = state.lock().options.task_duration;
        delay(duration).await;
    }

    // Only a clone that has taken its ID has something to undo.
    let is_copying = work.undo.is_some();
    let effect = fault.as_ref().map(|(_, effect)| *effect);
    let end = |state: &mut State, result: Result<()>| {
        state.tasks.0[number].exit = Some(match result {
            Ok(()) if effect == Some(Effect::WarnTask) => "WARNINGS: 1".into(),
            Ok(()) => "OK".into(),
            Err(error) if is_copying => format!("clone failed: {}", error.phrase),
            Err(error) if error.status == 500 => error.phrase,
            Err(error) => format!("{} {}", error.status, error.text()),
        });
        if let Some((rule, _)) = fault.filter(|(_, effect)| *effect != Effect::HoldTask) {
            rule.record_hit();
        }
    };
    let real_change = {
        let state = &mut *state.lock();
        let result = locked.and_then(|()| match effect {
            Some(Effect::FailTask) => Err(Error::injected(500)),
            _ => state.finish(work.locks, work.finish),
        });
        if let (Err(_), Some(undo)) = (&result, work.undo) {
            undo(&mut state.dc);
        }
        match result {
            Ok(Some(change)) => change,
            result => return end(state, result.map(drop)),
        }
    };
    let result = real_change.await;
    end(&mut state.lock(), result);
}

impl State {
    /// Does a task's work. If the real guest of `vm` has to follow, it returns that change.
    pub fn finish(
        &mut self,
        vm: Option<u32>,
        work: Step<Result<()>>,
    ) -> Result<Option<Pending<Result<()>>>> {
        self.dc.statistics.expire(self.options.resources_lag);
        let Some(vm) = vm else {
            return work(&mut self.dc).map(|()| None);
        };
        let Some(hypervisor) = self.hypervisor.clone() else {
            return self.dc.unreported(vm, work).map(|()| None);
        };
        let old = Hardware::of(&self.dc, vm);
        self.dc.unreported(vm, work)?;
        let Some(change) = old.and_then(|old| old.change_to(Hardware::of(&self.dc, vm))) else {
            return Ok(None);
        };
        Ok(Some(Box::pin(async move {
            let result = hypervisor.apply(vm, change).await;
            result.map_err(|error| Error::failed(format!("{error:#}")))
        })))
    }
}

/// Waits until none of the first `ahead` tasks holds the VM's lock file.
pub async fn await_lock(state: &Mutex<State>, vm: u32, ahead: usize) -> Result<()> {
    let deadline = Instant::now() + state.lock().options.lock_timeout;
    let holds = |task: &Task| task.locks(vm);
    while state.lock().tasks.0.iter().take(ahead).any(holds) {
        if Instant::now() > deadline {
            return Err(Error::failed(format!(
                "can't lock file '/var/lock/qemu-server/lock-{vm}.conf' - got timeout"
            )));
        }
        sleep(LOCK_RETRY).await;
    }
    Ok(())
}
