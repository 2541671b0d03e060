//! Handles a request: checks its token, applies injected faults, and encodes the reply.

use std::time::Duration;

use bytes::Bytes;
use http::{
    Request, Response,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use parking_lot::Mutex;

use super::{TOKEN, api::Cloud};
use crate::{Call, Outcome, fault::Plan, listener, log::Log};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Acts once the fault is lifted, even if the caller has gone.
    HoldRequest,
    /// Acts at once, and replies when the fault is lifted.
    HoldReply,
    /// Answers with this status without acting.
    Fail(u16),
    /// Acts, and closes the connection without a reply.
    LoseReply,
}

pub struct Service {
    /// The ID that every answer carries. No two services have the same.
    pub installation: String,
    pub cloud: Mutex<Cloud>,
    pub faults: Plan<Effect>,
    pub log: Log,
}

impl Service {
    pub fn new(delay: Duration) -> Self {
        Self {
            installation: format!("{:016x}", fastrand::u64(..)),
            cloud: Mutex::new(Cloud::new(delay)),
            faults: Plan::default(),
            log: Log::default(),
        }
    }
}

impl listener::Service for Service {
    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let method = request.method().as_str();
        let uri = request.uri();
        let collection = uri.path().strip_prefix('/').unwrap_or_default();
        let token = request.headers().get(AUTHORIZATION);
        let is_known = token.is_some_and(|token| *token == format!("Bearer {TOKEN}"));
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let call = Call {
            command: uri.path().into(),
            method: method.into(),
            params: query.into_owned().collect(),
            changing: method != "GET",
            caller: is_known.then(|| "owner".into()),
            outcome: Outcome::Pending,
        };
        let number = self.log.begin(call.clone());
        let act = || {
            if is_known {
                self.cloud
                    .lock()
                    .handle(method, collection, &call.params, request.body())
            } else {
                Err((401, "the bearer token is missing or wrong".into()))
            }
        };

        let result = match self.faults.claim(&call, |_| true) {
            None => act(),
            Some((rule, Effect::HoldRequest)) => {
                rule.record_hit();
                rule.lifted.cancelled().await;
                act()
            }
            Some((rule, Effect::HoldReply)) => {
                let result = act();
                rule.record_hit();
                rule.lifted.cancelled().await;
                result
            }
            Some((rule, Effect::Fail(status))) => {
                rule.record_hit();
                Err((status, "injected failure".into()))
            }
            Some((rule, Effect::LoseReply)) => {
                let _lost = act();
                self.log.finish(number, Outcome::ReplyLost);
                rule.record_hit();
                return None;
            }
        };
        let (status, type_, body, outcome) = match result {
            Ok((status, json)) => (status, "application/json", json.to_string(), Outcome::Done),
            Err((status, text)) => {
                let type_ = "text/plain; charset=utf-8";
                (
                    status,
                    type_,
                    text.clone(),
                    Outcome::Refused { status, text },
                )
            }
        };
        self.log.finish(number, outcome);
        let response = Response::builder()
            .status(status)
            .header(CONTENT_TYPE, type_)
            .header("x-installation", &self.installation);
        Some(response.body(body.into()).expect("a valid status"))
    }
}
