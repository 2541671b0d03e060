//! The BootstrapKubeconfig controller, which issues exactly one token for each object.
//!
//! The plugin may create Secrets but not read them. So that an interrupted pass can be finished
//! with the same token, an annotation keeps the token until the kubeconfig is stored. Anyone who
//! can read the annotation is about to get the token from the status anyway.

use capwasm_sdk::kube::{Api, Secret};
use capwasm_sdk::{Controller, Done, Error, Progress, Result, Subject, runtime};

use crate::kinds::BootstrapKubeconfig;
use crate::kubeconfig::Kubeconfig;
use crate::token::{self, Token};

/// The annotation with the secret half of a token that is not yet in the status.
const PENDING_TOKEN: &str = "byoh.infrastructure.cluster.x-k8s.io/pending-token";

impl Controller for BootstrapKubeconfig {
    fn reconcile(subject: &mut Subject<Self>) -> Result<Progress> {
        let issued = subject.status.bootstrap_kubeconfig_data.as_deref();
        if issued.is_none_or(str::is_empty) {
            let kubeconfig = Kubeconfig::for_endpoint(subject.spec.as_ref())?;
            let token = create_token(subject)?;
            subject.status.bootstrap_kubeconfig_data = Some(kubeconfig.with_token(&token));
            // Metadata is written before status, so in one save the annotation would go first.
            subject.save()?;
        }
        subject.metadata.annotations.remove(PENDING_TOKEN);
        Ok(Done(()))
    }
}

/// Stores a token in its Secret. It reuses the token of an interrupted pass, if there is one.
fn create_token(subject: &mut Subject<BootstrapKubeconfig>) -> Result<Token> {
    let pending = subject.metadata.annotations.get(PENDING_TOKEN);
    let resumed = pending.and_then(|secret| Token::resume(&subject.metadata.uid, secret));
    let is_resumed = resumed.is_some();
    let token =
        resumed.unwrap_or_else(|| Token::generate(&subject.metadata.uid, &runtime::random(16)));
    let annotations = &mut subject.metadata.annotations;
    annotations.insert(PENDING_TOKEN.into(), token.secret_half().into());
    subject.save()?;

    let secret = token.to_secret(&subject.metadata, runtime::now());
    let secrets = Api::<Secret>::new().namespace(token::NAMESPACE);
    match secrets.create(&secret) {
        Ok(_) => Ok(token),
        Err(error) if !error.is_already_exists() => Err(error.context("cannot store the token")),
        Err(_) if is_resumed => Ok(token),
        Err(_) => {
            subject.metadata.annotations.remove(PENDING_TOKEN);
            let message = format!(
                "Secret {}/{} holds another token; create a new BootstrapKubeconfig",
                token::NAMESPACE,
                token.secret_name()
            );
            Err(Error::no_retry("TokenExists", message))
        }
    }
}
