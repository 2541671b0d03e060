//! Asynchronous jobs, which run the part of a command that follows its reply.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Cloud, Effect, Id,
    cloud::entity::new_id,
    error::{Error, Result},
    hypervisor,
    server::State,
};
use crate::{delay::delay, fault::Rule};

type Step<T> = Box<dyn FnOnce(&mut Cloud) -> T + Send>;

/// What a command leaves for its job to do.
pub struct Work {
    created: Option<Id>,
    queue: Option<Id>,
    begin: Step<()>,
    run: Step<Result<Value>>,
    undo: Step<()>,
}

impl Work {
    pub fn new(run: impl FnOnce(&mut Cloud) -> Result<Value> + Send + 'static) -> Self {
        Self {
            created: None,
            queue: None,
            begin: Box::new(|_| ()),
            run: Box::new(run),
            undo: Box::new(|_| ()),
        }
    }

    /// Creates work whose result says only that it succeeded.
    pub fn plain(run: impl FnOnce(&mut Cloud) -> Result<()> + Send + 'static) -> Self {
        Self::new(|cloud| run(cloud).map(|()| json!({"success": true})))
    }

    /// Names the resource that the command has recorded, and how to undo it if the job fails.
    pub fn creating(mut self, id: &str, undo: fn(&mut Cloud, &str)) -> Self {
        let id = id.to_owned();
        self.created = Some(id.clone());
        self.undo = Box::new(move |cloud| undo(cloud, &id));
        self
    }

    /// Makes the job wait for earlier jobs on the same VM.
    pub fn on_vm(mut self, id: &str) -> Self {
        self.queue = Some(id.into());
        self
    }

    /// Sets a change that is visible while the job is pending.
    pub fn beginning(mut self, begin: impl FnOnce(&mut Cloud) + Send + 'static) -> Self {
        self.begin = Box::new(begin);
        self
    }
}

pub struct Job {
    pub account: Id,
    /// The job's result, or `None` while it is pending.
    pub result: Option<Result<Value>>,
}

#[derive(Default)]
pub struct Jobs {
    known: HashMap<Id, Job>,
    running: HashMap<Id, Running>,
}

struct Running {
    queue: Option<Id>,
    ended: CancellationToken,
}

impl Jobs {
    pub fn get(&self, id: &str) -> Option<&Job> {
        self.known.get(id)
    }

    pub fn pending(&self) -> usize {
        self.running.len()
    }

    pub fn forget(&mut self) {
        self.known.clear();
    }

    /// Starts a job on `state`, which holds these jobs, and returns the command's reply.
    pub fn submit(
        &mut self,
        state: Arc<Mutex<State>>,
        account: Id,
        work: Work,
        fault: Option<(Arc<Rule>, Effect)>,
    ) -> Value {
        let id = new_id();
        let reply = json!({"jobid": id, "id": work.created});
        let ahead = self
            .running
            .values()
            .filter(|other| other.queue.is_some() && other.queue == work.queue)
            .map(|other| other.ended.clone())
            .collect();
        let running = Running {
            queue: work.queue.clone(),
            ended: CancellationToken::new(),
        };
        self.running.insert(id.clone(), running);
        let result = None;
        self.known.insert(id.clone(), Job { account, result });
        tokio::spawn(run(state, id, ahead, work, fault));
        reply
    }

    fn end(&mut self, id: &str, result: Result<Value>) {
        if let Some(job) = self.known.get_mut(id) {
            job.result = Some(result);
        }
        if let Some(running) = self.running.remove(id) {
            running.ended.cancel();
        }
    }
}

async fn run(
    state: Arc<Mutex<State>>,
    id: Id,
    ahead: Vec<CancellationToken>,
    work: Work,
    fault: Option<(Arc<Rule>, Effect)>,
) {
    for other in ahead {
        other.cancelled().await;
    }
    if let Some((rule, Effect::CancelJob)) = &fault {
        let error = Error::internal("The job was cancelled by a restart of the management server");
        state.lock().jobs.end(&id, Err(error));
        return rule.record_hit();
    }
    let half = state.lock().options.job_duration / 2;
    delay(half).await;
    (work.begin)(&mut state.lock().cloud);
    if let Some((rule, Effect::HoldJob)) = &fault {
        rule.record_hit();
        rule.lifted.cancelled().await;
    }
    delay(half).await;

    let (result, update) = {
        let state = &mut *state.lock();
        let mut result = match fault {
            Some((_, Effect::FailJob(code))) => Err(Error::injected(code)),
            _ => (work.run)(&mut state.cloud),
        };
        if result.is_err() {
            (work.undo)(&mut state.cloud);
        }
        if let Some((rule, Effect::FailJob(code) | Effect::FailJobAfter(code))) = fault {
            result = Err(Error::injected(code));
            rule.record_hit();
        }
        let Some(hypervisor) = &state.hypervisor else {
            return state.jobs.end(&id, result);
        };
        (result, hypervisor::update(hypervisor, &state.cloud))
    };
    let result = update.await.and(result);
    state.lock().jobs.end(&id, result);
}
