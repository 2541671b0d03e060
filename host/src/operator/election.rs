//! Leader election on a Lease.
//!
//! No clocks are compared. A standby waits until it has seen the Lease unchanged for its whole
//! duration, counted from a reply. The leader counts from before its request, and stops sooner.

use std::time::Duration;

use anyhow::ensure;
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use crate::kube::client::api::{Api, Request};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::fence::{Fence, Moment};
use crate::kube::selection::Key;

#[derive(Clone, Copy)]
pub struct Timing {
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

impl Timing {
    pub fn new(
        lease_duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> anyhow::Result<Self> {
        ensure!(
            renew_deadline < lease_duration,
            "--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration"
        );
        ensure!(
            retry_period < renew_deadline,
            "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline"
        );
        Ok(Self {
            lease_duration,
            renew_deadline,
            retry_period,
        })
    }
}

pub struct Election {
    /// One of its own, which neither the fence nor other requests hold up.
    api: Api,
    key: Key,
    identity: String,
    timing: Timing,
    fence: Fence,
    /// The Lease as this host last wrote it.
    held: Value,
    /// The Lease on which a claim is under way, or was when its future was dropped.
    claiming: Option<Value>,
}

impl Election {
    /// It keeps `fence` open for as long as this host leads.
    pub fn new(api: Api, key: Key, timing: Timing, fence: Fence) -> Self {
        let node = hostname::get().unwrap_or_default();
        let node = node.to_string_lossy();
        Self {
            identity: format!("{node}_{:016x}", fastrand::u64(..)),
            held: Value::Null,
            claiming: None,
            api,
            key,
            timing,
            fence,
        }
    }

    /// Returns once this host leads.
    pub async fn win(&mut self) {
        let mut rival = None;
        loop {
            match self.stand(&mut rival).await {
                Ok(true) => {
                    return tracing::info!(lease = %self.key, identity = self.identity, "leading");
                }
                Ok(false) => {}
                // Another standby was quicker.
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    tracing::warn!(lease = %self.key, %error, "the Lease is out of reach")
                }
            }
            sleep(self.timing.retry_period).await;
        }
    }

    /// `rival` is the `spec` that another host wrote last, and when that runs out.
    async fn stand(&mut self, rival: &mut Option<(Value, Instant)>) -> CallResult<bool> {
        let lease = self.read().await?;
        let (spec, holder) = (&lease["spec"], holder(&lease));
        if holder.is_empty() && !lease.is_null() || holder == self.identity {
            *rival = None;
        } else if !lease.is_null() && rival.as_ref().is_none_or(|(seen, _)| seen != spec) {
            if rival
                .as_ref()
                .is_none_or(|(seen, _)| seen["holderIdentity"] != holder)
            {
                tracing::info!(lease = %self.key, leader = holder, "standing by");
            }
            let seconds = spec["leaseDurationSeconds"]
                .as_u64()
                .map(Duration::from_secs);
            let duration = seconds.unwrap_or(self.timing.lease_duration);
            *rival = Some((spec.clone(), Instant::now() + duration));
        } else if lease.is_null()
            && let Some((seen, runs_out)) = rival.as_mut().filter(|(seen, _)| !seen.is_null())
        {
            // Its holder may have renewed it just before it was deleted.
            (*seen, *runs_out) = (Value::Null, Instant::now() + self.timing.lease_duration);
        }
        if rival
            .as_ref()
            .is_some_and(|(_, runs_out)| Instant::now() < *runs_out)
        {
            return Ok(false);
        }
        let transitions = spec["leaseTransitions"]
            .as_i64()
            .map_or(0, |count| count + 1);
        let change = json!({"acquireTime": timestamp(), "leaseTransitions": transitions});
        self.claim(&lease, change).await.map(|()| true)
    }

    /// Renews the Lease until it is no longer this host's, and says why that is. While the API
    /// server is away, the fence closes and the Lease may yet be renewed.
    pub async fn hold(&mut self) -> String {
        let mut due = Instant::now() + self.timing.retry_period;
        loop {
            sleep_until(due).await;
            due = Instant::now() + self.timing.retry_period;
            match self.renew().await {
                Ok(None) => {}
                Ok(Some(loss)) => {
                    self.fence.close();
                    return format!("the Lease {} {loss}", self.key);
                }
                Err(error) => {
                    let is_acting = self.fence.is_open();
                    tracing::warn!(lease = %self.key, %error, is_acting, "the Lease was not renewed");
                }
            }
        }
    }

    async fn renew(&mut self) -> CallResult<Option<String>> {
        match self.claim(&self.held.clone(), json!({})).await {
            // That may be this host's own write, whose reply was lost.
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            result => return result.map(|()| None),
        }
        let lease = self.read().await?;
        match holder(&lease) {
            "" => Ok(Some("was released or deleted".into())),
            other if other != self.identity => Ok(Some(format!("has gone to {other}"))),
            _ => self.claim(&lease, json!({})).await.map(|()| None),
        }
    }

    /// Lets a standby take over at once. No fenced request may still be under way.
    pub async fn resign(&self) -> CallResult<()> {
        self.fence.close();
        match self.release().await {
            // A claim that was under way has come first. Any other was on the same version.
            Err(error) if error.is_conflict() => self.release().await,
            result => result,
        }
    }

    /// Writing also makes sure that a claim which is yet to arrive is refused.
    async fn release(&self) -> CallResult<()> {
        let lease = self.read().await?;
        if holder(&lease) == self.identity || self.claiming.as_ref() == Some(&lease) {
            // The time gives a free Lease a new version too.
            let spec = json!({"holderIdentity": "", "renewTime": timestamp()});
            self.write(&lease, spec).await?;
            tracing::info!(lease = %self.key, "released the Lease");
        }
        Ok(())
    }

    async fn claim(&mut self, lease: &Value, mut spec: Value) -> CallResult<()> {
        let Timing {
            lease_duration,
            renew_deadline,
            ..
        } = self.timing;
        let began = Moment::now();
        spec["holderIdentity"] = json!(self.identity);
        spec["leaseDurationSeconds"] = json!(lease_duration.as_secs_f64().ceil() as u64);
        spec["renewTime"] = json!(timestamp());
        self.claiming = Some(lease.clone());
        let written = self.write(lease, spec).await;
        self.claiming = None;
        self.held = written?;
        (self.fence).extend(began.plus(renew_deadline), began.plus(lease_duration));
        Ok(())
    }

    /// Null if there is none.
    async fn read(&self) -> CallResult<Value> {
        let path = Resource::leases().object_path(&self.key, None);
        match self.send(Request::get(path)).await {
            Err(error) if error.is_not_found() => Ok(Value::Null),
            result => result,
        }
    }

    /// Changes this very version of the Lease, or creates it.
    async fn write(&self, lease: &Value, spec: Value) -> CallResult<Value> {
        let (leases, version) = (Resource::leases(), &lease["metadata"]["resourceVersion"]);
        let (method, path) = match lease {
            Value::Null => (Method::POST, leases.collection_path(self.key.namespace())),
            _ => (Method::PATCH, leases.object_path(&self.key, None)),
        };
        let metadata = json!({"name": self.key.name, "resourceVersion": version});
        let body = json!({"metadata": metadata, "spec": spec});
        self.send(Request::write(method, path, &body)).await
    }

    /// One request that hangs must leave time for another.
    async fn send(&self, request: Request) -> CallResult<Value> {
        self.api
            .json(request.within(self.timing.renew_deadline / 2))
            .await
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn timestamp() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
