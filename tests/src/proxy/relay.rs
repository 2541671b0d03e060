//! Forwards one request to the API server, and applies the faults that match it.

use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, BodyStream, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::fault::{Call, Effect, Rule};

type Reply = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub(super) struct Relay {
    pub upstream: kube::Client,
    pub rules: Mutex<Vec<Arc<Rule>>>,
}

impl Relay {
    /// Returns the reply for the client. An error closes the connection without a reply.
    pub async fn forward(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let call = Call::of(&head);
        head.headers.remove(header::HOST);

        let rules = self.claim(&call, |effect| {
            !matches!(effect, Effect::HoldEvents | Effect::DelayEvents { .. })
        });
        let (late, early): (Vec<_>, Vec<_>) = rules
            .into_iter()
            .partition(|rule| matches!(rule.effect, Effect::HoldReply | Effect::LoseReply));
        for rule in early {
            rule.count_hit();
            match rule.effect {
                Effect::Fail(code) => return refusal(code),
                Effect::Delay(duration) => sleep(duration).await,
                _ => rule.lifted.cancelled().await,
            }
        }
        let reply = self
            .upstream
            .send(Request::from_parts(head, Body::from(body)))
            .await?;
        for rule in late {
            rule.count_hit();
            match rule.effect {
                Effect::LoseReply => bail!("the reply is lost"),
                _ => rule.lifted.cancelled().await,
            }
        }

        if call.verb != "watch" {
            return Ok(reply.map(BodyExt::boxed_unsync));
        }
        Ok(reply.map(|events| {
            let events = BodyStream::new(events).then(move |event| {
                let relay = self.clone();
                let call = call.clone();
                async move {
                    relay.delay_event(&call).await;
                    event
                }
            });
            StreamBody::new(events).boxed_unsync()
        }))
    }

    async fn delay_event(&self, call: &Call) {
        let for_events = |effect| {
            matches!(
                effect,
                Effect::HoldEvents | Effect::DelayEvents { .. } | Effect::Hang
            )
        };
        for rule in self.claim(call, for_events) {
            rule.count_hit();
            match rule.effect {
                Effect::DelayEvents { up_to, .. } => sleep(rule.random_part_of(up_to)).await,
                _ => rule.lifted.cancelled().await,
            }
        }
    }

    fn claim(&self, call: &Call, applies: impl Fn(Effect) -> bool) -> Vec<Arc<Rule>> {
        let rules = self.rules.lock();
        rules
            .iter()
            .filter(|rule| applies(rule.effect) && rule.claim(call))
            .cloned()
            .collect()
    }
}

fn refusal(code: u16) -> Result<Reply> {
    let reason = match StatusCode::from_u16(code)? {
        StatusCode::INTERNAL_SERVER_ERROR => "InternalError".into(),
        StatusCode::UNPROCESSABLE_ENTITY => "Invalid".into(),
        status => status
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": "refused by the test proxy",
    });
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(Body::from(status.to_string().into_bytes()).boxed_unsync())?)
}
