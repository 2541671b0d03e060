//! Handles a request: authenticates it, applies injected faults, and runs its endpoint.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Datacenter, Effect, Hypervisor, Options,
    access::{self, Caller},
    endpoints::{self, Answer, Context, Endpoint, Processes},
    error::{Error, Result},
    params::Params,
    reply,
    tasks::{self, Tasks},
};
use crate::{Call, Outcome, delay::delay, fault::Plan, listener::Service, log::Log};

/// How many calls that need root a node serves at once.
const WORKERS: usize = 3;

pub struct Server {
    pub state: Arc<Mutex<State>>,
    pub faults: Plan<Effect>,
    pub log: Log,
    workers: Mutex<BTreeMap<String, Arc<Semaphore>>>,
}

pub struct State {
    pub dc: Datacenter,
    pub options: Options,
    pub tasks: Tasks,
    pub processes: Processes,
    pub hypervisor: Option<Arc<dyn Hypervisor>>,
}

/// A call that has been authenticated and may run.
struct Admitted {
    call: Call,
    endpoint: &'static Endpoint,
    params: Params,
    caller: Caller,
}

impl Service for Server {
    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let options = self.state.lock().options.clone();
        let (call, admitted) = self.admit(&request);
        let number = self.log.begin(call);
        let result = match admitted {
            Ok(admitted) => self.serve(number, &admitted).await?,
            Err(refusal) => {
                if refusal.status == 401 {
                    tokio::time::sleep(options.unauthorized_delay).await;
                }
                self.record(number, Some(Err(refusal)))?
            }
        };
        let upload = request.uri().path().ends_with("/upload");
        let result = result.map_err(|error| match error.status {
            403 if upload => error.bare(),
            _ => error,
        });
        Some(reply::encode(&options, result))
    }
}

impl Server {
    pub fn new(dc: Datacenter, options: Options) -> Self {
        let state = State {
            dc,
            options,
            tasks: Tasks::default(),
            processes: Processes::default(),
            hypervisor: None,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            faults: Plan::default(),
            log: Log::default(),
            workers: Mutex::default(),
        }
    }

    /// Parses and authenticates a request. An unknown endpoint is logged with its path as the
    /// command.
    fn admit(&self, request: &Request<Bytes>) -> (Call, Result<Admitted>) {
        let State { dc, options, .. } = &*self.state.lock();
        let method = request.method().as_str();
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
        let token = access::authenticate(dc, request.headers());
        let mut call = Call {
            command: path.to_string(),
            method: method.into(),
            params: Default::default(),
            changing: method != "GET",
            caller: token.as_ref().ok().cloned(),
            outcome: Outcome::Pending,
        };
        let parsed =
            endpoints::find(method, &path, options.release).and_then(|(endpoint, in_path)| {
                call.command = endpoint.command.into();
                call.changing = endpoint.is_changing();
                let params = Params::read(request, in_path, options.release)?;
                call.params = params.flattened();
                let vm = guest_name(dc, &params);
                call.params
                    .extend(vm.map(|name| ("vm".into(), name.into())));
                Ok((endpoint, params))
            });
        let admitted = token.and_then(|id| {
            let release = options.release;
            parsed.map(|(endpoint, params)| Admitted {
                call: call.clone(),
                endpoint,
                params,
                caller: Caller { id, release },
            })
        });
        (call, admitted)
    }

    /// Runs a call with any fault that applies to it. `None` means that the reply is lost.
    async fn serve(&self, number: usize, admitted: &Admitted) -> Option<Result<Value>> {
        let act = async || self.act(admitted).await.transpose();
        let fault = self
            .faults
            .claim(&admitted.call, |effect| !effect.needs_task());
        let Some((rule, effect)) = fault else {
            return self.record(number, act().await);
        };
        let result = match effect {
            Effect::Delay(delay) => {
                rule.record_hit();
                tokio::time::sleep(delay).await;
                return self.record(number, act().await);
            }
            Effect::HoldRequest => {
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, act().await);
            }
            Effect::HoldReply => {
                let result = act().await;
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, result);
            }
            Effect::Fail(status) => Some(Err(Error::injected(status))),
            Effect::FailAfter(status) => act().await.map(|it| it.and(Err(Error::injected(status)))),
            Effect::LoseRequest => None,
            Effect::LoseReply => {
                let _lost = act().await;
                None
            }
            Effect::TakeId(node) => {
                self.take_id(&admitted.params, node);
                act().await
            }
            Effect::HoldTask | Effect::FailTask | Effect::WarnTask | Effect::ExpireTask => {
                unreachable!("a task claims its own faults")
            }
        };
        // Log first, so that a test which waits for the fault finds the outcome in the log.
        let result = self.record(number, result);
        rule.record_hit();
        result
    }

    fn take_id(&self, params: &Params, node: &str) {
        let dc = &mut self.state.lock().dc;
        if let Some(id) = params
            .number("newid")
            .filter(|id| !dc.guests.contains_key(id))
        {
            dc.add_vm(id, node, &format!("rival-{id}"));
        }
    }

    /// Runs a call. `None` means that the server cuts the connection.
    async fn act(&self, admitted: &Admitted) -> Result<Option<Value>> {
        let Admitted {
            call,
            endpoint,
            params,
            caller,
        } = admitted;
        let node = {
            let dc = &self.state.lock().dc;
            endpoint.authorize(dc, caller, params)?;
            serving_node(dc, endpoint, params)?
        };
        let _worker = self.worker(endpoint, &node).await;
        endpoint.verify(params)?;
        let at_once = endpoint.works_at_once(caller.release);
        if endpoint.waits_for_lock(caller.release) {
            tasks::await_lock(&self.state, params.id("vmid"), usize::MAX).await?;
        }

        let later = {
            let state = &mut *self.state.lock();
            state.dc.statistics.expire(state.options.resources_lag);
            state.run_ha_manager();
            let start = |state: &mut State, work| {
                let fault = self.faults.claim(call, |effect| effect.needs_task());
                state
                    .tasks
                    .start(self.state.clone(), &caller.id, work, fault)
            };
            match (endpoint.handler)(&mut Context {
                state,
                caller,
                node: &node,
                params,
            })? {
                Answer::Data(data) => return Ok(Some(data)),
                Answer::Later(data) => Some(data),
                Answer::Task(work) if at_once => match state.finish(work.locks, work.finish)? {
                    Some(change) => {
                        Some(Box::pin(async { change.await.map(|()| Value::Null) }) as _)
                    }
                    None => return Ok(Some(Value::Null)),
                },
                Answer::Task(work) => return Ok(Some(start(state, work).into())),
                Answer::CutOff(work) => {
                    start(state, work);
                    None
                }
            }
        };
        let Some(later) = later else {
            let timeout = self.state.lock().options.idle_timeout;
            delay(timeout).await;
            return Ok(None);
        };
        later.await.map(Some)
    }

    /// Waits for one of the node's workers, if the endpoint needs one.
    async fn worker(&self, endpoint: &Endpoint, node: &str) -> Option<OwnedSemaphorePermit> {
        if !endpoint.needs_worker() {
            return None;
        }
        let new = || Arc::new(Semaphore::new(WORKERS));
        let workers = self
            .workers
            .lock()
            .entry(node.into())
            .or_insert_with(new)
            .clone();
        workers.acquire_owned().await.ok()
    }

    fn record(&self, number: usize, result: Option<Result<Value>>) -> Option<Result<Value>> {
        let outcome = match &result {
            None => Outcome::ReplyLost,
            Some(Ok(_)) => Outcome::Done,
            Some(Err(error)) => Outcome::Refused {
                status: error.status,
                text: error.text(),
            },
        };
        self.log.finish(number, outcome);
        result
    }
}

/// The node that runs a call. The receiving one forwards a call for another, unless it is an upload.
fn serving_node(dc: &Datacenter, endpoint: &Endpoint, params: &Params) -> Result<String> {
    match params.text("node") {
        Some(node) if node != "localhost" && endpoint.command != "upload" => {
            if !dc.resolve(node)?.online {
                return Err(Error::unreachable());
            }
            Ok(node.into())
        }
        _ => Ok(dc.receiving_node().into()),
    }
}

fn guest_name<'a>(dc: &'a Datacenter, params: &'a Params) -> Option<&'a str> {
    if params.text("newid").is_some() {
        return params.text("name");
    }
    let id = params.number("vmid").or_else(|| {
        let file = params.text("filename").or(params.text("volume"))?;
        file.strip_suffix(".iso")?.rsplit('-').next()?.parse().ok()
    })?;
    dc.guests.get(&id)?.name()
}
