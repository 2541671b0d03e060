//! Lets through whom the management cluster knows, and allows the request's verb on its path.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::server::{Reply, Routes, plain};
use crate::kube::client::api::{Api, Request};
use crate::kube::client::throttle::Rate;
use crate::kube::error::CallResult;

const TOKEN_REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const DEADLINE: Duration = Duration::from_secs(8);
/// Apart from the passes' own, which strangers thus cannot use up.
const RATE: Rate = Rate {
    interval: Duration::from_millis(50),
    burst: NonZeroU32::new(40).expect("it is not zero"),
};

const REMEMBERED: usize = 256;
const ALLOWED_FOR: Duration = Duration::from_secs(60);
const REFUSED_FOR: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Allowed,
    Forbidden,
    Unknown,
}

/// A digest of the token, the verb and the path.
type Question = [u8; 32];

#[derive(Default)]
struct Verdicts(HashMap<Question, (Verdict, Instant)>);

impl Verdicts {
    fn get(&self, question: &Question, now: Instant) -> Option<Verdict> {
        let &(verdict, expires) = self.0.get(question)?;
        (now < expires).then_some(verdict)
    }

    /// What expires first makes room, so a flood of refusals does not push a scraper out.
    fn insert(&mut self, question: Question, verdict: Verdict, now: Instant) {
        let lifetime = match verdict {
            Verdict::Allowed => ALLOWED_FOR,
            Verdict::Forbidden | Verdict::Unknown => REFUSED_FOR,
        };
        self.0.insert(question, (verdict, now + lifetime));
        if self.0.len() > REMEMBERED
            && let Some((&first, _)) = self.0.iter().min_by_key(|(_, (_, expires))| *expires)
        {
            self.0.remove(&first);
        }
    }
}

pub struct Guard<R> {
    api: Api,
    verdicts: Mutex<Verdicts>,
    routes: R,
}

impl<R> Guard<R> {
    pub fn new(api: Api, routes: R) -> Self {
        Self {
            api: api.throttled(Some(RATE)),
            verdicts: Mutex::default(),
            routes,
        }
    }

    async fn judge(&self, request: &Parts) -> CallResult<Verdict> {
        let Some(token) = bearer_token(request) else {
            return Ok(Verdict::Unknown);
        };
        let (verb, path) = (request.method.as_str().to_lowercase(), request.uri.path());
        let question = Sha256::digest(format!("{verb} {path} {token}")).into();
        let known = self.verdicts.lock().get(&question, Instant::now());
        if let Some(verdict) = known {
            return Ok(verdict);
        }
        let verdict = self.review(token, &verb, path).await?;
        (self.verdicts.lock()).insert(question, verdict, Instant::now());
        Ok(verdict)
    }

    async fn review(&self, token: &str, verb: &str, path: &str) -> CallResult<Verdict> {
        let identity = self.ask(TOKEN_REVIEWS, json!({"token": token})).await?;
        if identity["authenticated"] != true {
            return Ok(Verdict::Unknown);
        }
        let user = &identity["user"];
        let spec = json!({
            "user": user["username"],
            "uid": user["uid"],
            "groups": user["groups"],
            "extra": user["extra"],
            "nonResourceAttributes": {"verb": verb, "path": path},
        });
        let access = self.ask(ACCESS_REVIEWS, spec).await?;
        Ok(match access["allowed"].as_bool() {
            Some(true) => Verdict::Allowed,
            _ => Verdict::Forbidden,
        })
    }

    /// Returns the review's status.
    async fn ask(&self, reviews: &str, spec: Value) -> CallResult<Value> {
        let request = Request::write(Method::POST, reviews.into(), &json!({"spec": spec}));
        let review: Value = self.api.json(request.within(DEADLINE)).await?;
        Ok(review["status"].clone())
    }
}

impl<R: Routes> Routes for Guard<R> {
    async fn answer(&self, request: &Parts) -> Reply {
        match self.judge(request).await {
            Ok(Verdict::Allowed) => self.routes.answer(request).await,
            Ok(Verdict::Forbidden) => {
                let message = "no ClusterRole allows this user that verb on this nonResourceURL";
                plain(StatusCode::FORBIDDEN, message)
            }
            Ok(Verdict::Unknown) => {
                let message = "send a bearer token that the management cluster accepts";
                let mut reply = plain(StatusCode::UNAUTHORIZED, message);
                (reply.headers_mut()).insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                reply
            }
            Err(error) => {
                tracing::warn!(%error, "a request for diagnostics could not be reviewed");
                let message = "the token could not be reviewed; the host's log says why";
                plain(StatusCode::SERVICE_UNAVAILABLE, message)
            }
        }
    }
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let header = request.headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verdicts_expire_and_refusals_do_not_push_a_scraper_out() {
        let (mut verdicts, now, scraper) = (Verdicts::default(), Instant::now(), [0; 32]);
        verdicts.insert(scraper, Verdict::Allowed, now);
        for stranger in 0..2 * REMEMBERED {
            let question = Sha256::digest(stranger.to_string()).into();
            verdicts.insert(question, Verdict::Unknown, now);
        }
        assert_eq!(verdicts.0.len(), REMEMBERED);
        assert_eq!(verdicts.get(&scraper, now), Some(Verdict::Allowed));
        assert_eq!(verdicts.get(&scraper, now + ALLOWED_FOR), None);
    }
}
