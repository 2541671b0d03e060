//! Issues bootstrap tokens and approves certificates for the agents of BYO hosts.
//!
//! A BootstrapKubeconfig yields a short-lived token. An agent uses it to ask for a client
//! certificate in its host's name, and the plugin approves that request. Both steps create
//! credentials for the management cluster, which is why they are a plugin of their own.

mod approval;
mod identity;
mod issuing;
mod kinds;
mod kubeconfig;
mod name_reservation;
mod refusal;
mod token;

use capwasm_sdk::kube::Secret;
use capwasm_sdk::plugin::{ControllerSpec, Permissions, Rule, Verb};
use capwasm_sdk::{Plugin, Result};
use serde::Deserialize;

use crate::kinds::{BootstrapKubeconfig, ByoHost, CERTIFICATES, SigningRequest};
use crate::name_reservation::Reservation;

/// The settings that an administrator can give the plugin.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// Whether to leave every signing request to a person.
    manual_approval: bool,
    /// Whether a token may enrol hosts for any namespace.
    cross_namespace: bool,
}

/// Declares the plugin's controllers, permissions and CRD.
pub fn plugin(settings: Settings) -> Result<Plugin> {
    let tokens = Rule::of::<Secret>(&[Verb::Create]).namespaces(&[token::NAMESPACE]);
    let permissions = Permissions::new()
        .management(tokens)
        .management(Rule::of::<ByoHost>(&[Verb::List]))
        .management(Rule::of::<Reservation>(&[Verb::Get, Verb::Create]))
        .cluster_readers(format!("{}*", token::USER_PREFIX))
        .cluster_readers(identity::user_of("*"));
    let plugin = Plugin::new("byoh-enrolment", env!("CARGO_PKG_VERSION"))
        .rival("controller-leader-election-caph")
        .rival("byoh-system/controller-leader-election-caph")
        .controller(ControllerSpec::of::<BootstrapKubeconfig>())
        .controller(ControllerSpec::of::<SigningRequest>().read_only())
        .crd(BootstrapKubeconfig::crd())
        .permissions(permissions);
    if settings.manual_approval {
        return Ok(plugin);
    }
    let approvals = ["certificatesigningrequests/approval"];
    let signer = Rule::new(CERTIFICATES, &["signers"], &[Verb::Approve]).names(&[approval::SIGNER]);
    Ok(plugin.permissions(
        Permissions::new()
            .management(Rule::new(CERTIFICATES, &approvals, &[Verb::Patch]))
            .management(signer),
    ))
}

capwasm_sdk::plugin!(plugin);
