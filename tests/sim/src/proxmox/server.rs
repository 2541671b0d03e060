//! Handles a request: authenticates it, applies injected faults, and runs its endpoint.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{
    Datacenter, Effect, Hypervisor, Options, Token, access,
    endpoints::{self, Answer, Context, Endpoint, Processes},
    error::{Error, Result},
    params::Params,
    reply,
    tasks::{self, Tasks},
};
use crate::{Call, Outcome, fault::Plan, listener::Service, log::Log};

pub struct Server {
    pub state: Arc<Mutex<State>>,
    pub faults: Plan<Effect>,
    pub log: Log,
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
    token: Token,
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
        }
    }

    /// Parses and authenticates a request. An unknown endpoint is logged with its path as the
    /// command.
    fn admit(&self, request: &Request<Bytes>) -> (Call, Result<Admitted>) {
        let State { dc, options, .. } = &*self.state.lock();
        let method = request.method().as_str();
        let path = percent_decode_str(request.uri().path()).decode_utf8_lossy();
        let (caller, token) = access::authenticate(dc, request.headers()).unzip();
        let mut call = Call {
            command: path.to_string(),
            method: method.into(),
            params: Default::default(),
            changing: method != "GET",
            caller,
            outcome: Outcome::Pending,
        };
        let parsed = endpoints::find(method, &path).and_then(|(endpoint, in_path)| {
            call.command = endpoint.command.into();
            call.changing = endpoint.is_changing();
            let params = Params::read(request, in_path, options.release)?;
            call.params = params.flattened();
            let vm = guest_name(dc, &params);
            call.params
                .extend(vm.map(|name| ("vm".into(), name.into())));
            Ok((endpoint, params))
        });
        let admitted = token.ok_or_else(Error::unauthorized).and_then(|token| {
            parsed.map(|(endpoint, params)| Admitted {
                call: call.clone(),
                endpoint,
                params,
                token,
            })
        });
        (call, admitted)
    }

    /// Runs a call with any fault that applies to it. `None` means that the reply is lost.
    async fn serve(&self, number: usize, admitted: &Admitted) -> Option<Result<Value>> {
        let act = || self.act(admitted);
        let fault = self
            .faults
            .claim(&admitted.call, |effect| !effect.needs_task());
        let Some((rule, effect)) = fault else {
            return self.record(number, Some(act().await));
        };
        let result = match effect {
            Effect::Delay(delay) => {
                rule.record_hit();
                tokio::time::sleep(delay).await;
                return self.record(number, Some(act().await));
            }
            Effect::HoldRequest => {
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, Some(act().await));
            }
            Effect::HoldReply => {
                let result = act().await;
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, Some(result));
            }
            Effect::Fail(status) => Some(Err(Error::injected(status))),
            Effect::FailAfter(status) => Some(act().await.and(Err(Error::injected(status)))),
            Effect::LoseRequest => None,
            Effect::LoseReply => {
                let _lost = act().await;
                None
            }
            Effect::TakeId(node) => {
                self.take_id(&admitted.params, node);
                Some(act().await)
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

    async fn act(&self, admitted: &Admitted) -> Result<Value> {
        let Admitted {
            call,
            endpoint,
            params,
            token,
        } = admitted;
        // A real server accepts `localhost` for every endpoint. Only this one supports it here.
        let is_local = |node: &&str| *node == "localhost" && endpoint.command == "certificates";
        if let Some(node) = params.text("node").filter(|node| !is_local(node)) {
            forward(&self.state.lock().dc, node)?;
        }
        endpoint.verify(params)?;
        let release = self.state.lock().options.release;
        let at_once = endpoint.works_at_once(release);
        if at_once {
            tasks::await_lock(&self.state, params.id("vmid"), usize::MAX).await?;
        }

        let later = {
            let state = &mut *self.state.lock();
            match (endpoint.handler)(&mut Context {
                state,
                token,
                params,
            })? {
                Answer::Data(data) => return Ok(data),
                Answer::Later(data) => data,
                Answer::Task(work) if at_once => match state.finish(work.locks, work.finish)? {
                    Some(change) => Box::pin(async { change.await.map(|()| Value::Null) }),
                    None => return Ok(Value::Null),
                },
                Answer::Task(work) => {
                    let fault = self.faults.claim(call, |effect| effect.needs_task());
                    let user = call.caller.as_deref().unwrap_or_default();
                    let upid = state.tasks.start(self.state.clone(), user, work, fault);
                    return Ok(upid.into());
                }
            }
        };
        later.await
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

fn forward(dc: &Datacenter, node: &str) -> Result<()> {
    match dc.nodes.get(node) {
        Some(node) if node.online => Ok(()),
        Some(_) => Err(Error::unreachable()),
        None => Err(Error::failed(format!("hostname lookup '{node}' failed"))),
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
