//! Leader election on a Lease.
//!
//! No clocks are compared. A standby waits until it has seen the Lease unchanged for its whole
//! duration, counted from a reply. The leader counts from before its request, and stops sooner.

use std::time::Duration;

use anyhow::ensure;
use http::Method;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::time::{Instant, sleep, sleep_until};

use crate::kube::client::api::Request;
use crate::kube::error::if_found;
use crate::kube::fence::BootTime;
use crate::kube::{Api, CallResult, Fence, Key, Resource};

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
    /// The election has a client of its own, which neither the fence nor other requests hold up.
    api: Api,
    key: Key,
    identity: String,
    timing: Timing,
    fence: Fence,
    /// The Lease as this host last wrote it.
    held: Option<Lease>,
    /// The Lease that a claim is in flight on, or was when its future was dropped.
    claiming: Option<Lease>,
}

/// What a standby has seen of another host's leadership.
struct OtherLeader {
    /// This is `None` once the Lease has been deleted.
    spec: Option<LeaseSpec>,
    expires: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum LeadershipLost {
    #[error("the Lease {0} was released or deleted")]
    Released(Key),
    #[error("the Lease {0} has gone to {1}")]
    Taken(Key, String),
}

impl Election {
    /// The election keeps `fence` open for as long as this host leads.
    pub fn new(api: Api, key: Key, timing: Timing, fence: Fence) -> Self {
        let node = hostname::get().unwrap_or_default();
        let node = node.to_string_lossy();
        Self {
            identity: format!("{node}_{:016x}", fastrand::u64(..)),
            held: None,
            claiming: None,
            api,
            key,
            timing,
            fence,
        }
    }

    /// Returns once this host leads. If the future is dropped, a claim may still be in flight,
    /// which [`Self::release`] undoes. While `gives_way`, a free Lease is left to other hosts for
    /// as long as a Lease lasts.
    pub async fn acquire(&mut self, gives_way: impl Fn() -> bool) {
        let mut other = None;
        let mut free_since = None;
        loop {
            match self
                .try_acquire(&mut other, &mut free_since, gives_way())
                .await
            {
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

    async fn try_acquire(
        &mut self,
        other: &mut Option<OtherLeader>,
        free_since: &mut Option<Instant>,
        gives_way: bool,
    ) -> CallResult<bool> {
        let lease = self.read().await?;
        let spec = lease.as_ref().and_then(|lease| lease.spec.clone());
        let seen = other.as_ref().and_then(|other| other.spec.as_ref());
        let holder = holder(lease.as_ref());
        if lease.is_some() && (holder.is_empty() || holder == self.identity) {
            *other = None;
        } else if spec.as_ref() != seen {
            let previous_holder = seen.and_then(|seen| seen.holder_identity.as_deref());
            if lease.is_some() && previous_holder != Some(holder) {
                tracing::info!(lease = %self.key, leader = holder, "standing by");
            }
            // A deletion restarts the wait too, as the holder may have renewed just before it.
            let seconds = spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
            let seconds = seconds.and_then(|seconds| seconds.try_into().ok());
            let duration = seconds.map_or(self.timing.lease_duration, Duration::from_secs);
            *other = Some(OtherLeader {
                spec: spec.clone(),
                expires: Instant::now() + duration,
            });
        }
        if other.as_ref().is_some_and(|it| Instant::now() < it.expires) {
            *free_since = None;
            return Ok(false);
        }
        let free_for = free_since.get_or_insert_with(Instant::now).elapsed();
        if gives_way && free_for < self.timing.lease_duration {
            return Ok(false);
        }
        let transitions = spec.and_then(|spec| spec.lease_transitions);
        let change = LeaseSpec {
            acquire_time: Some(now()),
            lease_transitions: Some(transitions.map_or(0, |count| count.saturating_add(1))),
            ..LeaseSpec::default()
        };
        self.claim(lease, change).await.map(|()| true)
    }

    /// Renews the Lease until this host has lost it. While the API server is unreachable, the
    /// fence closes, and it opens again if a renewal succeeds.
    pub async fn hold(&mut self) -> LeadershipLost {
        let mut due = Instant::now() + self.timing.retry_period;
        loop {
            sleep_until(due).await;
            due = Instant::now() + self.timing.retry_period;
            match self.renew().await {
                Ok(None) => {}
                Ok(Some(loss)) => {
                    self.fence.close();
                    return loss;
                }
                Err(error) => {
                    let is_acting = self.fence.is_open();
                    tracing::warn!(lease = %self.key, %error, is_acting, "the Lease was not renewed");
                }
            }
        }
    }

    async fn renew(&mut self) -> CallResult<Option<LeadershipLost>> {
        match self.claim(self.held.clone(), LeaseSpec::default()).await {
            // The conflict may be with this host's own write, whose reply was lost.
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            result => return result.map(|()| None),
        }
        let lease = self.read().await?;
        let key = self.key.clone();
        match holder(lease.as_ref()) {
            "" => Ok(Some(LeadershipLost::Released(key))),
            other if other != self.identity => Ok(Some(LeadershipLost::Taken(key, other.into()))),
            _ => self.claim(lease, LeaseSpec::default()).await.map(|()| None),
        }
    }

    /// Lets a standby take over at once. No fenced request may still be in flight.
    pub async fn release(&self) -> CallResult<()> {
        self.fence.close();
        match self.try_release().await {
            // A claim that was in flight has come first. Any other was on the same version.
            Err(error) if error.is_conflict() => self.try_release().await,
            result => result,
        }
    }

    /// The write also makes sure that a claim which has yet to arrive is refused.
    async fn try_release(&self) -> CallResult<()> {
        let lease = self.read().await?;
        let is_being_claimed = self.claiming == Some(lease.clone().unwrap_or_default());
        if holder(lease.as_ref()) == self.identity || is_being_claimed {
            let spec = LeaseSpec {
                holder_identity: Some(String::new()),
                // The time gives a free Lease a new version too.
                renew_time: Some(now()),
                ..LeaseSpec::default()
            };
            self.write(lease, spec).await?;
            tracing::info!(lease = %self.key, "released the Lease");
        }
        Ok(())
    }

    /// Writes this host into the Lease, and opens the fence from the time before the request.
    async fn claim(&mut self, lease: Option<Lease>, mut spec: LeaseSpec) -> CallResult<()> {
        let began = BootTime::now();
        spec.holder_identity = Some(self.identity.clone());
        spec.lease_duration_seconds = Some(self.timing.lease_duration.as_secs_f64().ceil() as i32);
        spec.renew_time = Some(now());
        self.claiming = Some(lease.clone().unwrap_or_default());
        let written = self.write(lease, spec).await;
        self.claiming = None;
        self.held = Some(written?);
        let closes = began.plus(self.timing.renew_deadline);
        let expires = began.plus(self.timing.lease_duration);
        self.fence.extend(closes, expires);
        Ok(())
    }

    async fn read(&self) -> CallResult<Option<Lease>> {
        let path = Resource::leases().object_path(&self.key, None);
        if_found(self.send(Request::get(path)).await)
    }

    /// Patches exactly this version of the Lease, or creates the Lease if there was none.
    async fn write(&self, lease: Option<Lease>, spec: LeaseSpec) -> CallResult<Lease> {
        let leases = Resource::leases();
        let (method, path) = match lease {
            None => (Method::POST, leases.collection_path(self.key.namespace())),
            Some(_) => (Method::PATCH, leases.object_path(&self.key, None)),
        };
        let metadata = ObjectMeta {
            name: Some(self.key.name.to_string()),
            resource_version: lease.and_then(|lease| lease.metadata.resource_version),
            ..ObjectMeta::default()
        };
        let body = Lease {
            metadata,
            spec: Some(spec),
        };
        self.send(Request::write(method, path, &body)).await
    }

    /// The timeout is short, so that a request that hangs leaves time for another.
    async fn send(&self, request: Request) -> CallResult<Lease> {
        let timeout = self.timing.renew_deadline / 2;
        self.api.json(request.within(timeout)).await
    }
}

fn holder(lease: Option<&Lease>) -> &str {
    let holder = lease.and_then(|lease| lease.spec.as_ref()?.holder_identity.as_deref());
    holder.unwrap_or_default()
}

fn now() -> MicroTime {
    MicroTime(jiff::Timestamp::now())
}
