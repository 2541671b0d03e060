//! The CertificateSigningRequest controller, which approves the requests of agents.
//!
//! A request that fails a check is never denied, so that a person can still approve it.

use capwasm_sdk::kube::{Api, Metadata, Object, Operator};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Error, Progress, Reader, Result, Subject, pass, time};
use serde_json::json;

use crate::kinds::{BootstrapKubeconfig, ByoHost, SigningRequest, SigningRequestSpec};
use crate::{Settings, identity, name_reservation, refusal, token};

pub const SIGNER: &str = "kubernetes.io/kube-apiserver-client";
const NAME_PREFIX: &str = "byoh-csr-";
const USAGE: &str = "client auth";
const ENROLLED: &str = "HostEnrolled";
const DECISIONS: [&str; 3] = ["Approved", "Denied", "Failed"];

enum Requester {
    /// The requester holds one of our bootstrap tokens, which is not tied to a host.
    TokenHolder,
    /// The requester holds a certificate of the host that it asks for.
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
        let has_condition = |type_: &str| {
            request
                .status
                .conditions
                .iter()
                .any(|it| it["type"] == type_)
        };
        if settings.manual_approval || DECISIONS.into_iter().any(has_condition) {
            // A person's approval can come at any time, so the reservation has to follow it.
            let is_approved_by_hand = request.status.conditions.iter().any(|condition| {
                condition["type"] == "Approved" && condition["reason"] != ENROLLED
            });
            if let Some(namespace) = namespace
                && is_approved_by_hand
                && !settings.cross_namespace
                && validate(spec, host).is_ok()
                && !is_in_service_outside(host, namespace)?
            {
                name_reservation::get_or_create(host, namespace)?;
            }
            return Ok(Done(()));
        }

        match validate(spec, host).map_err(not_approved)? {
            // Otherwise the certificate of a retired host could be renewed without end.
            Requester::SameHost if is_unregistered(host)? => Err(not_approved(format!(
                "only a registered host can renew, and there is no ByoHost {host}"
            ))),
            Requester::SameHost => approve(request, host, "HostRenewed"),
            Requester::TokenHolder => {
                require_fresh(&request.metadata)?;
                if let Some(namespace) = namespace {
                    require_bootstrap_kubeconfig(&spec.username, namespace)?;
                }
                require_unregistered(host)?;
                if settings.cross_namespace {
                    return approve(request, host, ENROLLED);
                }
                name_reservation::require(host, namespace)?
                    .and_then(|()| approve(request, host, ENROLLED))
            }
        }
    }
}

fn approve(request: &Object<SigningRequest>, host: &str, reason: &str) -> Result<Progress> {
    let message = format!("{} may act as host {host}", request.spec.username);
    let approved =
        json!({"type": "Approved", "status": "True", "reason": reason, "message": message});
    // This edits a copy, because the host would send edits of the subject to `status`.
    let mut approval = request.clone();
    approval.status.conditions.push(approved);
    // The write is conditional, so that it reaches neither a later request of the same name nor
    // one that has just been denied.
    let approvals = Api::<SigningRequest>::new()
        .subresource("approval")
        .if_unchanged();
    approvals
        .update(&mut approval)
        .map_err(|error| error.context("cannot approve"))?;
    let advice = if reason == ENROLLED {
        "the agent renews its certificate only with CERTIFICATE_ROTATION=true in its environment"
    } else {
        "restart the agent, which uses its old certificate until then"
    };
    let event = format!("{message}; {advice}; {}", refusal::BLOCKS_OTHERS);
    runtime::event(EventType::Normal, reason, &event);
    Ok(Done(()))
}

fn is_from_token(spec: &SigningRequestSpec) -> bool {
    spec.username.starts_with(token::USER_PREFIX) && spec.groups.iter().any(|it| it == token::GROUP)
}

fn is_from_host(spec: &SigningRequestSpec) -> bool {
    spec.username.starts_with(identity::USER_PREFIX)
        && spec.groups.iter().any(|it| it == identity::HOSTS)
}

/// Checks that the request asks for exactly this host's identity, and says who is asking. The
/// error is a message for the user.
fn validate(spec: &SigningRequestSpec, host: &str) -> Result<Requester, String> {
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
        Ok(Requester::TokenHolder)
    } else {
        Err(format!(
            "the requester must be {user} or hold a bootstrap token of {}",
            token::GROUP
        ))
    }
}

/// Fails if the request is older than a token's lifetime. A request can wait for hours, until a
/// host of its name is deleted, and must not stay usable for longer than its token.
fn require_fresh(request: &Metadata) -> Result<()> {
    let created = request.creation_timestamp.as_deref();
    let created = created.map(time::parse).transpose()?.unwrap_or_default();
    if runtime::now() > created + token::LIFETIME {
        return Err(not_approved(
            "the request is older than a bootstrap token lasts".into(),
        ));
    }
    Ok(())
}

/// Fails if the token's BootstrapKubeconfig is gone. A tenant cannot delete a token's Secret, so
/// deleting that object is how it revokes a leaked token.
fn require_bootstrap_kubeconfig(user: &str, namespace: &str) -> Result<()> {
    let kubeconfigs = Api::<BootstrapKubeconfig>::new().namespace(namespace);
    let kubeconfigs = kubeconfigs.not_deleting().names_only().list()?;
    if kubeconfigs
        .iter()
        .any(|kubeconfig| token::user_for(&kubeconfig.metadata.uid) == user)
    {
        return Ok(());
    }
    Err(not_approved(
        "the token's BootstrapKubeconfig has been deleted".into(),
    ))
}

/// Fails if a ByoHost has this name, since any token could otherwise take over a host that is in
/// service. A certificate names no namespace, so a ByoHost in any namespace counts.
fn require_unregistered(host: &str) -> Result<()> {
    if is_unregistered(host)? {
        return Ok(());
    }
    Err(refusal::because(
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

/// Whether an agent has registered this name in another namespace. Only an agent can report a
/// network, so a ByoHost that a tenant has created by hand does not count.
fn is_in_service_outside(host: &str, namespace: &str) -> Result<bool> {
    Api::<ByoHost>::new()
        .all_namespaces()
        .field("metadata.name", host)
        .where_field("metadata.namespace", Operator::NotIn, &[namespace.into()])
        .where_field("status.network", Operator::Exists, &[])
        .any()
}

fn not_approved(problem: String) -> Error {
    refusal::because("NotApproved", problem)
}
