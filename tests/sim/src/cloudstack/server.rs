//! Handles a request: authenticates it, applies injected faults, and runs its command.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use super::{
    Cloud, Effect, Options, Update,
    auth::{self, Caller},
    commands::{self, Command, Context, Handler},
    error::{Error, Result},
    jobs::Jobs,
    params::Params,
    reply,
};
use crate::{Call, Outcome, fault::Plan, listener::Service, log::Log};

pub const PATH: &str = "/client/api";

pub struct Server {
    pub state: Arc<Mutex<State>>,
    pub faults: Plan<Effect>,
    pub log: Log,
}

pub struct State {
    pub cloud: Cloud,
    pub options: Options,
    pub jobs: Jobs,
    pub hypervisor: Option<mpsc::UnboundedSender<Update>>,
}

/// A call that has been authenticated and may run.
struct Admitted<'a> {
    call: &'a Call,
    params: &'a Params,
    command: &'static Command,
    caller: Caller,
}

impl Service for Server {
    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        if request.uri().path().trim_end_matches('/') != PATH {
            return Some(reply::page(StatusCode::NOT_FOUND));
        }
        if ![Method::GET, Method::POST].contains(request.method()) {
            return Some(reply::page(StatusCode::METHOD_NOT_ALLOWED));
        }
        let params = Params::of(&request);
        let name = params.text("command").unwrap_or_default();
        let (caller, command) = {
            let State { cloud, options, .. } = &*self.state.lock();
            let command = commands::find(name, options.release);
            (auth::authenticate(cloud, options, &params), command)
        };
        let call = Call {
            command: name.into(),
            method: request.method().to_string(),
            params: params.0.clone(),
            changing: command.is_some_and(Command::is_changing),
            caller: caller.as_ref().ok().map(|caller| caller.user.name.clone()),
            outcome: Outcome::Pending,
        };
        let number = self.log.begin(call.clone());

        let result = match self.admit(&call, &params, command, caller) {
            Ok(admitted) => self.serve(number, admitted).await?,
            Err(refusal) => self.record(number, Some(Err(refusal)))?,
        };
        let key = match (command, &result) {
            (None, _) | (_, Err(Error { code: 432, .. })) => "errorresponse".into(),
            _ => format!("{}response", name.to_lowercase()),
        };
        Some(reply::encode(&params, &key, result))
    }
}

impl Server {
    pub fn new(cloud: Cloud, options: Options) -> Self {
        let state = State {
            cloud,
            options,
            jobs: Jobs::default(),
            hypervisor: None,
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            faults: Plan::default(),
            log: Log::default(),
        }
    }

    fn admit<'a>(
        &self,
        call: &'a Call,
        params: &'a Params,
        command: Option<&'static Command>,
        caller: Result<Caller>,
    ) -> Result<Admitted<'a>> {
        if call.changing && call.method != "POST" && self.state.lock().options.enforce_post {
            return Err(Error::new(
                400,
                format!("{} needs a POST request", call.command),
            ));
        }
        let command = command.ok_or_else(auth::unauthorized)?;
        let caller = caller?;
        if !command.is_open_to(&caller) {
            let text = format!("The API {} is not available for this account", call.command);
            return Err(Error::new(432, text));
        }
        Ok(Admitted {
            call,
            params,
            command,
            caller,
        })
    }

    /// Runs a call with any fault that applies to it. `None` means that the reply is lost.
    async fn serve(&self, number: usize, admitted: Admitted<'_>) -> Option<Result<Value>> {
        let act = || self.act(&admitted);
        let Some((rule, effect)) = self
            .faults
            .claim(admitted.call, |effect| !effect.needs_job())
        else {
            return self.record(number, Some(act()));
        };
        let result = match effect {
            Effect::Delay(delay) => {
                rule.record_hit();
                tokio::time::sleep(delay).await;
                return self.record(number, Some(act()));
            }
            Effect::HoldRequest => {
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, Some(act()));
            }
            Effect::HoldReply => {
                let result = act();
                rule.record_hit();
                rule.lifted.cancelled().await;
                return self.record(number, Some(result));
            }
            Effect::Throttle => Some(Err(Error::new(
                429,
                "The account has reached its API limit",
            ))),
            Effect::Fail(code) => Some(Err(Error::injected(code))),
            Effect::FailAfter(code) => Some(act().and(Err(Error::injected(code)))),
            Effect::AnswerEmpty => Some(Ok(Value::Object(Default::default()))),
            Effect::LoseReply => {
                let _lost = act();
                None
            }
            Effect::FailJob(_) | Effect::FailJobAfter(_) | Effect::HoldJob | Effect::CancelJob => {
                unreachable!("a job claims its own faults")
            }
        };
        // Log first, so that a test which waits for the fault finds the outcome in the log.
        let result = self.record(number, result);
        rule.record_hit();
        result
    }

    fn act(&self, admitted: &Admitted) -> Result<Value> {
        let state = &mut *self.state.lock();
        let mut context = Context {
            cloud: &mut state.cloud,
            options: &state.options,
            jobs: &state.jobs,
            caller: &admitted.caller,
            params: admitted.params,
            posted: admitted.call.method == "POST",
        };
        match admitted.command.handler {
            Handler::Read(read) => read(&context),
            Handler::Change(change) => change(&mut context),
            Handler::Job(prepare) => {
                let work = prepare(&mut context)?;
                let fault = self
                    .faults
                    .claim(admitted.call, |effect| effect.needs_job());
                let account = admitted.caller.account.id.clone();
                Ok(state.jobs.submit(self.state.clone(), account, work, fault))
            }
        }
    }

    fn record(&self, number: usize, result: Option<Result<Value>>) -> Option<Result<Value>> {
        let outcome = match &result {
            None => Outcome::ReplyLost,
            Some(Ok(_)) => Outcome::Done,
            Some(Err(error)) => Outcome::Refused {
                status: error.code,
                text: error.text.clone(),
            },
        };
        self.log.finish(number, outcome);
        result
    }
}
