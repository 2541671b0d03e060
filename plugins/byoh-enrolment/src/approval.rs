//! Approves the signing requests of agents.
//!
//! A request that falls short is never denied, so that a person can still approve it.

use capwasm_sdk::kube::{Api, Metadata, Object, Operator};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Error, Progress, Reader, Result, Subject, pass, time};
use serde_json::json;

use crate::kinds::{BootstrapKubeconfig, ByoHost, SigningRequest, SigningRequestSpec};
use crate::{Settings, identity, reservation, token};

pub const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const NAME_PREFIX: &str = "byoh-csr-";
const USAGE: &str = "client auth";
const ENROLLED: &str = "HostEnrolled";
const DECISIONS: [&str; 3] = ["Approved", "Denied", "Failed"];

enum Requester {
    /// Holds one of our bootstrap tokens, which is not tied to a host.
    Bootstrapper,
    /// Holds a certificate of the very host that it asks for.
    SameHost,
}

impl Controller for SigningRequest {
    fn reconcile(request: &mut Subject<Self>) -> Result<Progress> {
        let Some(host) = request.metadata.name.strip_prefix(NAME_PREFIX) else {
            return Ok(Done(()));
        };
        let spec = &request.spec;
        // An agent watches its request for the certificate, and must see nobody else's.
        if is_from_token(spec) || is_from_host(spec) {
            pass::set_reader(Some(Reader::new(&spec.username).subject()))?;
        }
        let settings = pass::settings::<Settings>()?;
        let namespace = token::namespace_of(&spec.groups);
        let shows = |type_: &str| {
            request
                .status
                .conditions
                .iter()
                .any(|it| it["type"] == type_)
        };
        if settings.manual_approval || DECISIONS.into_iter().any(shows) {
            // A person's approval can come at any time, so the reservation has to follow it.
            let is_by_a_person = request.status.conditions.iter().any(|condition| {
                condition["type"] == "Approved" && condition["reason"] != ENROLLED
            });
            if let Some(namespace) = namespace
                && is_by_a_person
                && !settings.cross_namespace
                && examine(spec, host).is_ok()
                && !is_in_service_outside(host, namespace)?
            {
                reservation::get_or_create(host, namespace)?;
            }
            return Ok(Done(()));
        }

        match examine(spec, host).map_err(not_approved)? {
            // Otherwise the certificate of a retired host could be renewed without end.
            Requester::SameHost if is_unregistered(host)? => Err(not_approved(format!(
                "only a registered host can renew, and there is no ByoHost {host}"
            ))),
            Requester::SameHost => approve(request, host, "HostRenewed"),
            Requester::Bootstrapper => {
                require_fresh(&request.metadata)?;
                if let Some(namespace) = namespace {
                    require_bootstrap_kubeconfig(&spec.username, namespace)?;
                }
                require_unregistered(host)?;
                if settings.cross_namespace {
                    return approve(request, host, ENROLLED);
                }
                reservation::require(host, namespace)?
                    .and_then(|()| approve(request, host, ENROLLED))
            }
        }
    }
}

fn approve(request: &Object<SigningRequest>, host: &str, reason: &str) -> Result<Progress> {
    let message = format!("{} may act as host {host}", request.spec.username);
    let approved =
        json!({"type": "Approved", "status": "True", "reason": reason, "message": message});
    // A copy, because the host would send edits of the subject to `status`.
    let mut approval = request.clone();
    approval.status.conditions.push(approved);
    // Conditional, so that it reaches neither a successor of the same name nor a request
    // that somebody has just denied.
    let approvals = Api::<SigningRequest>::new()
        .subresource("approval")
        .if_unchanged();
    (approvals.update(&mut approval)).map_err(|error| error.context("cannot approve"))?;
    runtime::event(EventType::Normal, reason, &message);
    Ok(Done(()))
}

fn is_from_token(spec: &SigningRequestSpec) -> bool {
    spec.username.starts_with(token::USER_PREFIX) && spec.groups.iter().any(|it| it == token::GROUP)
}

fn is_from_host(spec: &SigningRequestSpec) -> bool {
    spec.username.starts_with(identity::USER_PREFIX)
        && spec.groups.iter().any(|it| it == identity::HOSTS)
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

    let user = identity::user_of(host);
    if spec.username == user && is_from_host(spec) {
        Ok(Requester::SameHost)
    } else if is_from_token(spec) {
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

/// A tenant cannot delete a token's Secret, so this is how it ends a token that has leaked.
fn require_bootstrap_kubeconfig(user: &str, namespace: &str) -> Result<()> {
    let orders = Api::<BootstrapKubeconfig>::new().namespace(namespace);
    let orders = orders.not_deleting().names_only().list()?;
    if orders
        .iter()
        .any(|order| token::user_for(&order.metadata.uid) == user)
    {
        return Ok(());
    }
    Err(not_approved(
        "the token's BootstrapKubeconfig has been deleted".into(),
    ))
}

/// Otherwise any token could take over a host that is in service. A certificate names no
/// namespace, so a ByoHost in any of them counts.
fn require_unregistered(host: &str) -> Result<()> {
    if is_unregistered(host)? {
        return Ok(());
    }
    Err(Error::no_retry(
        "HostExists",
        format!(
            "a ByoHost named {host} exists; if this is that host, approve the request \
             yourself or delete the ByoHost"
        ),
    ))
}

fn is_unregistered(host: &str) -> Result<bool> {
    let hosts = Api::<ByoHost>::new().all_namespaces();
    Ok(!hosts.field("metadata.name", host).any()?)
}

/// Only an agent can report a network, so a ByoHost that a tenant has made by hand does not count.
fn is_in_service_outside(host: &str, namespace: &str) -> Result<bool> {
    Api::<ByoHost>::new()
        .all_namespaces()
        .field("metadata.name", host)
        .where_field("metadata.namespace", Operator::NotIn, &[namespace.into()])
        .where_field("status.network", Operator::Exists, &[])
        .any()
}

fn not_approved(problem: String) -> Error {
    Error::no_retry("NotApproved", problem)
}
