//! Approves the signing requests of agents.
//!
//! A request that falls short is never denied, so that a person can still approve it.

use capwasm_sdk::kube::{Api, Metadata, Object};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Error, Progress, Result, Subject, time};
use serde_json::json;

use crate::kinds::{ByoHost, SigningRequest, SigningRequestSpec};
use crate::{identity, token};

pub const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const NAME_PREFIX: &str = "byoh-csr-";
const USAGE: &str = "client auth";
const DECISIONS: [&str; 3] = ["Approved", "Denied", "Failed"];

enum Requester {
    /// Holds one of our bootstrap tokens, which is not tied to a host.
    Bootstrapper,
    /// Holds a certificate of the very host that it asks for.
    SameHost,
}

impl Controller for SigningRequest {
    fn reconcile(request: &mut Subject<Self>) -> Result<Progress> {
        let is_decided = (request.status.conditions.iter())
            .any(|condition| DECISIONS.iter().any(|type_| condition["type"] == *type_));
        let host = request.metadata.name.strip_prefix(NAME_PREFIX);
        let Some(host) = host.filter(|_| !is_decided) else {
            return Ok(Done(()));
        };
        let reason = match examine(&request.spec, host).map_err(not_approved)? {
            Requester::SameHost => "HostRenewed",
            Requester::Bootstrapper => {
                require_fresh(&request.metadata)?;
                require_unregistered(host)?;
                "HostEnrolled"
            }
        };

        let message = format!("{} may act as host {host}", request.spec.username);
        let approved =
            json!({"type": "Approved", "status": "True", "reason": reason, "message": message});
        // A copy, because the host would send edits of the subject to `status`.
        let mut approval = Object::clone(request);
        approval.status.conditions.push(approved);
        // Conditional, so that it reaches neither a successor of the same name nor a request
        // that somebody has just denied.
        let approvals = Api::<Self>::new().subresource("approval").if_unchanged();
        (approvals.update(&mut approval)).map_err(|error| error.context("cannot approve"))?;
        runtime::event(EventType::Normal, reason, &message);
        Ok(Done(()))
    }
}

fn examine(spec: &SigningRequestSpec, host: &str) -> Result<Requester, String> {
    if !identity::is_host_name(host) {
        return Err(format!("{NAME_PREFIX} must be followed by a host's name"));
    }
    if spec.signer_name != SIGNER {
        return Err(format!("the signer must be {SIGNER}"));
    }
    if spec.usages != [USAGE] {
        return Err(format!("the only usage must be {USAGE}"));
    }
    identity::check_request(&spec.request, host)?;

    let is_in = |group: &str| spec.groups.iter().any(|own| own == group);
    let user = identity::user_of(host);
    if spec.username == user && is_in(identity::HOSTS) {
        Ok(Requester::SameHost)
    } else if spec.username.starts_with(token::USER_PREFIX) && is_in(token::GROUP) {
        Ok(Requester::Bootstrapper)
    } else {
        Err(format!(
            "the requester must be {user} or hold a bootstrap token of {}",
            token::GROUP
        ))
    }
}

/// A request can wait for hours, until a host of its name is deleted. It must not be worth
/// more than the token that made it.
fn require_fresh(request: &Metadata) -> Result<()> {
    let made = request.creation_timestamp.as_deref();
    let made = made.map(time::parse).transpose()?.unwrap_or_default();
    match runtime::now() <= made + token::LIFETIME {
        true => Ok(()),
        false => Err(not_approved(
            "the request is older than a bootstrap token lasts".into(),
        )),
    }
}

/// Otherwise any token could take over a host that is in service. A certificate names no
/// namespace, so a ByoHost in any of them counts.
fn require_unregistered(host: &str) -> Result<()> {
    let namesakes = Api::<ByoHost>::new()
        .all_namespaces()
        .field("metadata.name", host);
    match namesakes.any()? {
        false => Ok(()),
        true => Err(Error::no_retry(
            "HostExists",
            format!(
                "a ByoHost named {host} exists; if this is that host, approve the request \
                 yourself or delete the ByoHost"
            ),
        )),
    }
}

fn not_approved(problem: String) -> Error {
    Error::no_retry("NotApproved", problem)
}
