//! Gives a BootstrapKubeconfig its one token.
//!
//! The plugin may create Secrets but not read them. So that a pass which was cut short can
//! be finished with the same token, the object itself keeps the token until the kubeconfig
//! is stored. Its readers are about to get the token anyway.

use capwasm_sdk::kube::{Api, Secret};
use capwasm_sdk::{Controller, Done, Error, Progress, Result, Subject, runtime};

use crate::kinds::BootstrapKubeconfig;
use crate::kubeconfig::Kubeconfig;
use crate::token::{self, Token};

/// The annotation with the secret half of a token that is not yet in the status.
const PENDING: &str = "byoh.infrastructure.cluster.x-k8s.io/pending-token";

impl Controller for BootstrapKubeconfig {
    fn reconcile(order: &mut Subject<Self>) -> Result<Progress> {
        let issued = order.status.bootstrap_kubeconfig_data.as_deref();
        if issued.is_none_or(str::is_empty) {
            let kubeconfig = Kubeconfig::for_endpoint(order.spec.as_ref())?;
            let token = mint(order)?;
            order.status.bootstrap_kubeconfig_data = Some(kubeconfig.with_token(&token));
            // Metadata is written before status, so in one save the annotation would go first.
            order.save()?;
        }
        order.metadata.annotations.remove(PENDING);
        Ok(Done(()))
    }
}

fn mint(order: &mut Subject<BootstrapKubeconfig>) -> Result<Token> {
    let pending = order.metadata.annotations.get(PENDING);
    let resumed = pending.and_then(|secret| Token::resume(&order.metadata.uid, secret));
    let is_resumed = resumed.is_some();
    let token = resumed.unwrap_or_else(|| Token::draw(&order.metadata.uid, &runtime::random(16)));
    let annotations = &mut order.metadata.annotations;
    annotations.insert(PENDING.into(), token.secret_half().into());
    order.save()?;

    let secret = token.to_secret(&order.metadata, runtime::now());
    let secrets = Api::<Secret>::new().namespace(token::NAMESPACE);
    match secrets.create(&secret) {
        Ok(_) => Ok(token),
        Err(error) if !error.is_already_exists() => Err(error.context("cannot store the token")),
        Err(_) if is_resumed => Ok(token),
        Err(_) => {
            order.metadata.annotations.remove(PENDING);
            let message = format!(
                "Secret {}/{} holds another token; create a new BootstrapKubeconfig",
                token::NAMESPACE,
                token.secret_name()
            );
            Err(Error::no_retry("TokenExists", message))
        }
    }
}
