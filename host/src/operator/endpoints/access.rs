//! Has the management cluster authenticate and authorize each request for diagnostics.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Diagnostics;
use super::server::{Reply, Routes, plain};
use crate::kube::client::api::Request;
use crate::kube::client::throttle::Rate;
use crate::kube::{Api, CallResult, Resource};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(8);
/// Reviews have a rate limit of their own, so that anonymous clients cannot use up that of the
/// passes.
const REVIEW_RATE: Rate = Rate {
    interval: Duration::from_millis(50),
    burst: NonZeroU32::new(40).expect("it is not zero"),
};

const MAX_CACHED_VERDICTS: usize = 256;
const ALLOWED_TTL: Duration = Duration::from_secs(60);
const REFUSED_TTL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Allowed,
    Forbidden,
    Unauthenticated,
}

/// A digest of the token, the verb and the path.
type RequestDigest = [u8; 32];

#[derive(Default)]
struct Verdicts(HashMap<RequestDigest, (Verdict, Instant)>);

impl Verdicts {
    fn get(&self, digest: &RequestDigest, now: Instant) -> Option<Verdict> {
        let &(verdict, expires) = self.0.get(digest)?;
        (now < expires).then_some(verdict)
    }

    /// What expires first makes room, so a flood of refusals does not push a scraper out.
    fn insert(&mut self, digest: RequestDigest, verdict: Verdict, now: Instant) {
        let lifetime = match verdict {
            Verdict::Allowed => ALLOWED_TTL,
            Verdict::Forbidden | Verdict::Unauthenticated => REFUSED_TTL,
        };
        self.0.insert(digest, (verdict, now + lifetime));
        if self.0.len() > MAX_CACHED_VERDICTS
            && let Some((&first, _)) = self.0.iter().min_by_key(|(_, (_, expires))| *expires)
        {
            self.0.remove(&first);
        }
    }
}

/// Serves diagnostics only to the users whom RBAC allows.
pub struct Guard {
    api: Api,
    verdicts: Mutex<Verdicts>,
}

impl Guard {
    pub fn new(api: Api) -> Self {
        Self {
            api: api.throttled(Some(REVIEW_RATE)),
            verdicts: Mutex::default(),
        }
    }

    async fn authorize(&self, request: &Parts) -> CallResult<Verdict> {
        let Some(token) = bearer_token(request) else {
            return Ok(Verdict::Unauthenticated);
        };
        let verb = request.method.as_str().to_lowercase();
        let path = request.uri.path();
        let digest = Sha256::digest(format!("{verb} {path} {token}")).into();
        let known = self.verdicts.lock().get(&digest, Instant::now());
        if let Some(verdict) = known {
            return Ok(verdict);
        }
        let verdict = self.review(token, &verb, path).await?;
        self.verdicts.lock().insert(digest, verdict, Instant::now());
        Ok(verdict)
    }

    async fn review(&self, token: &str, verb: &str, path: &str) -> CallResult<Verdict> {
        let mut review = TokenReview::default();
        review.spec.token = Some(token.into());
        let identity = self.create(&review).await?.status.unwrap_or_default();
        let (Some(true), Some(user)) = (identity.authenticated, identity.user) else {
            return Ok(Verdict::Unauthenticated);
        };
        let attributes = NonResourceAttributes {
            verb: Some(verb.into()),
            path: Some(path.into()),
        };
        let mut review = SubjectAccessReview::default();
        review.spec.user = user.username;
        review.spec.uid = user.uid;
        review.spec.groups = user.groups;
        review.spec.extra = user.extra;
        review.spec.non_resource_attributes = Some(attributes);
        Ok(match self.create(&review).await?.status {
            Some(status) if status.allowed => Verdict::Allowed,
            _ => Verdict::Forbidden,
        })
    }

    async fn create<K>(&self, review: &K) -> CallResult<K>
    where
        K: k8s_openapi::Resource<Scope: 'static> + Serialize + DeserializeOwned,
    {
        let path = Resource::of::<K>().collection_path(None);
        let request = Request::write(Method::POST, path, review);
        self.api.json(request.within(REVIEW_TIMEOUT)).await
    }
}

impl Routes for Guard {
    async fn answer(&self, request: &Parts) -> Reply {
        match self.authorize(request).await {
            Ok(Verdict::Allowed) => Diagnostics.answer(request).await,
            Ok(Verdict::Forbidden) => {
                let message = "no ClusterRole allows this user that verb on this nonResourceURL";
                plain(StatusCode::FORBIDDEN, message)
            }
            Ok(Verdict::Unauthenticated) => {
                let message = "send a bearer token that the management cluster accepts";
                let mut reply = plain(StatusCode::UNAUTHORIZED, message);
                let challenge = HeaderValue::from_static("Bearer");
                reply.headers_mut().insert(WWW_AUTHENTICATE, challenge);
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
        let mut verdicts = Verdicts::default();
        let now = Instant::now();
        let scraper = [0; 32];
        verdicts.insert(scraper, Verdict::Allowed, now);
        for stranger in 0..2 * MAX_CACHED_VERDICTS {
            let digest = Sha256::digest(stranger.to_string()).into();
            verdicts.insert(digest, Verdict::Unauthenticated, now);
        }
        assert_eq!(verdicts.0.len(), MAX_CACHED_VERDICTS);
        assert_eq!(verdicts.get(&scraper, now), Some(Verdict::Allowed));
        assert_eq!(verdicts.get(&scraper, now + ALLOWED_TTL), None);
    }
}
