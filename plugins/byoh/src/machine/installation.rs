//! Creates a machine's installer config, which may be of any kind, and passes its scripts to the
//! host.
//!
//! The contract with an installer is small: the config is cloned from `installerRef`, and its
//! controller answers with `status.ready` and `status.installationSecret`.

use capwasm_sdk::capi::CLUSTER_NAME_LABEL;
use capwasm_sdk::kube::{Api, Kind, Metadata, Object, ObjectReference, Resource, Secret};
use capwasm_sdk::{Done, Error, Progress, Result, pass, wait};
use serde::Deserialize;
use serde_json::Value;

use super::attachment;
use super::context::Context;
use super::identity::Identity;
use crate::kinds::{ByoHost, ByoMachine, K8sInstallerConfig};
use crate::{Settings, keys, uninstall_secret};

const CLONED_FROM_NAME: &str = "cluster.x-k8s.io/cloned-from-name";
const CLONED_FROM_KIND: &str = "cluster.x-k8s.io/cloned-from-groupkind";

/// The state of a machine's install scripts.
pub enum Installation {
    /// The machine has no `installerRef`.
    NotNeeded,
    /// The scripts are not rendered yet. The message says what they wait for.
    Pending(String),
    /// The scripts are in this Secret.
    Rendered(ObjectReference),
}

impl Installation {
    pub fn is_rendered(&self) -> bool {
        matches!(self, Self::Rendered(_))
    }

    pub fn secret(&self) -> Option<&ObjectReference> {
        match self {
            Self::Rendered(secret) => Some(secret),
            Self::NotNeeded | Self::Pending(_) => None,
        }
    }

    /// Points the host at the Secret with the scripts, or waits for them. It also corrects a
    /// reference that a handover or a restore has made stale.
    pub fn deliver(self, identity: &Identity, host: &mut Object<ByoHost>) -> Result<Progress> {
        match (self, &host.spec.installation_secret) {
            (Self::NotNeeded, _) | (Self::Pending(_), Some(_)) => Ok(Done(())),
            (Self::Pending(cause), None) => Ok(wait(keys::AWAITING_INSTALLATION).because(cause)),
            (Self::Rendered(secret), _) => attachment::edit(identity, host, |host| {
                host.spec.installation_secret = Some(secret.clone());
            })
            .map(Done),
        }
    }
}

/// Creates the machine's installer config if it is missing, and returns the state of its scripts.
pub fn prepare(
    machine: &Object<ByoMachine>,
    identity: &Identity,
    context: &Context,
) -> Result<Installation> {
    let Some(template) = &machine.spec.installer_ref else {
        return Ok(Installation::NotNeeded);
    };
    let (kind, configs) = configs_of(template)?;
    let display_name = format!("{kind} {}", machine.metadata.name);
    let is_our_kind = K8sInstallerConfig::KIND.is(&template.api_version, kind);
    if let Some(mut config) = configs.get(&machine.metadata.name)? {
        // A restore can drop owner references, and a config without an owner renders nothing.
        let is_marked = config.metadata.annotations.get(keys::MACHINE_MARK) == Some(&identity.mark);
        if is_our_kind && is_marked && config.metadata.owner_references.is_empty() {
            machine.adopt(&mut config.metadata);
            let adopted = configs.update(&mut config);
            adopted.map_err(|error| error.context(format_args!("cannot adopt {display_name}")))?;
        }
        return installation_of(&config, &display_name, &machine.metadata);
    }
    let mut config = clone_template(template, machine, context)?;
    if is_our_kind {
        let metadata = &mut config.metadata;
        metadata
            .annotations
            .insert(keys::MACHINE_MARK.to_owned(), identity.mark.clone());
        // This saves the write with which our own controller would add the finalizer.
        metadata.finalizers.push(keys::CONFIG_FINALIZER.to_owned());
    }
    configs
        .create_if_absent(&config)
        .map_err(|error| error.context(format_args!("cannot create {display_name}")))?;
    Ok(not_ready(&display_name))
}

/// Returns the Secret with the machine's scripts, if they are rendered.
pub fn rendered_secret(machine: &Object<ByoMachine>) -> Result<Option<ObjectReference>> {
    Ok(rendered_config(machine)?.map(|(_, secret)| secret))
}

/// Returns the machine's uninstall script, if it is rendered. Platform9's installer keeps it in a
/// second Secret.
pub fn uninstall_script(machine: &Object<ByoMachine>) -> Result<Option<String>> {
    let Some((config, scripts)) = rendered_config(machine)? else {
        return Ok(None);
    };
    let secret = secret_at(&config, "status.uninstallationSecret").unwrap_or(scripts);
    let secrets = Api::<Secret>::new().namespace(&secret.namespace);
    let secret = secrets.get(&secret.name)?;
    let script = secret.and_then(|mut secret| secret.data.remove(uninstall_secret::KEY));
    Ok(script.map(|script| String::from_utf8_lossy(&script).into_owned()))
}

/// Returns the machine's config and the Secret with its scripts, if they are rendered. It creates no
/// config.
fn rendered_config(machine: &Object<ByoMachine>) -> Result<Option<(Object, ObjectReference)>> {
    let Some(template) = &machine.spec.installer_ref else {
        return Ok(None);
    };
    let (kind, configs) = configs_of(template)?;
    let Some(config) = configs.get(&machine.metadata.name)? else {
        return Ok(None);
    };
    let installation = installation_of(&config, kind, &machine.metadata)?;
    let secret = installation.secret().cloned();
    Ok(secret.map(|secret| (config, secret)))
}

fn secret_at(config: &Object, path: &str) -> Option<ObjectReference> {
    let secret = ObjectReference::deserialize(config.field(path)?).ok()?;
    (!secret.name.is_empty()).then_some(secret)
}

/// Returns the kind of the configs that are cloned from this template, and a query for them.
fn configs_of(template: &ObjectReference) -> Result<(&str, Api<Value>)> {
    let kind = template.kind.strip_suffix("Template").unwrap_or_default();
    if kind.is_empty() || template.api_version.is_empty() || template.name.is_empty() {
        return Err(Error::no_retry(
            "InvalidSpec",
            "spec.installerRef needs an apiVersion, a name, and a kind that ends in Template",
        ));
    }
    let configs = Api::untyped(Kind::from_api_version(&template.api_version, kind)).fields([
        "metadata.annotations",
        "metadata.ownerReferences",
        "metadata.deletionTimestamp",
        "status.ready",
        "status.installationSecret",
        "status.uninstallationSecret",
    ]);
    Ok((kind, configs))
}

fn not_ready(display_name: &str) -> Installation {
    Installation::Pending(format!(
        "{display_name} is not ready; its events may say why"
    ))
}

fn installation_of(
    config: &Object,
    display_name: &str,
    machine: &Metadata,
) -> Result<Installation> {
    // The scripts of an earlier machine of this name may be for another system, and their Secret
    // is about to be deleted.
    let owner = config.metadata.owner(&ByoMachine::KIND);
    if config.metadata.is_deleting() || owner.is_some_and(|owner| owner.uid != machine.uid) {
        let cause = format!("an earlier {display_name} has yet to be removed");
        return Ok(Installation::Pending(cause));
    }
    if config.field("status.ready") != Some(&Value::Bool(true)) {
        return Ok(not_ready(display_name));
    }
    let Some(mut secret) = secret_at(config, "status.installationSecret") else {
        return Err(Error::no_retry(
            "InvalidInstallerConfig",
            format!("{display_name} is ready, but its status.installationSecret names no Secret"),
        ));
    };
    if secret.namespace.is_empty() {
        secret.namespace.clone_from(&machine.namespace);
    }
    // A tenant can write that status, and the agent would read the Secret for it.
    if secret.namespace != machine.namespace && !pass::settings::<Settings>()?.cross_namespace {
        return Err(Error::no_retry(
            "InvalidInstallerConfig",
            format!(
                "{display_name} names a Secret of another namespace in status.installationSecret"
            ),
        ));
    }
    Ok(Installation::Rendered(secret))
}

fn clone_template(
    reference: &ObjectReference,
    machine: &Object<ByoMachine>,
    context: &Context,
) -> Result<Object> {
    let kind = Kind::from_api_version(&reference.api_version, &reference.kind);
    let display_name = format!("{} {}", reference.kind, reference.name);
    let templates = Api::untyped(kind.clone()).namespace(&reference.namespace);
    let templates = templates.only_shared().fields(["spec.template"]);
    let Some(template) = templates.get(&reference.name)? else {
        let mut message = format!("{display_name} does not exist");
        let machine_namespace = &machine.metadata.namespace;
        let template_namespace = &reference.namespace;
        if !template_namespace.is_empty() && template_namespace != machine_namespace {
            message += &format!(
                " in {template_namespace}, or is not shared; its owner can add \
                 {machine_namespace} to its annotation {}",
                keys::ALLOWED_NAMESPACES
            );
        }
        return Err(Error::no_retry("InstallerTemplateNotFound", message));
    };
    let invalid = |problem: String| {
        Error::no_retry(
            "InvalidInstallerTemplate",
            format!("{display_name} {problem}"),
        )
    };
    let Some(Value::Object(mut body)) = template.field("spec.template").cloned() else {
        return Err(invalid("has no spec.template".to_owned()));
    };
    let given = body.remove("metadata").map(Metadata::deserialize);
    let given = given
        .transpose()
        .map_err(|error| invalid(format!("has unusable metadata: {error}")))?
        .unwrap_or_default();

    let mut config = Object::new(&machine.metadata.name, Value::Object(body));
    let metadata = &mut config.metadata;
    metadata.labels = given.labels;
    metadata.annotations = given.annotations;
    machine.adopt(metadata);
    let cluster_name = context.cluster_name.clone();
    metadata
        .labels
        .insert(CLUSTER_NAME_LABEL.to_owned(), cluster_name);
    metadata.annotations.extend([
        (
            keys::KUBERNETES_VERSION.to_owned(),
            context.version()?.to_owned(),
        ),
        (CLONED_FROM_NAME.to_owned(), reference.name.clone()),
        (CLONED_FROM_KIND.to_owned(), kind.qualified_name()),
    ]);
    Ok(config)
}
