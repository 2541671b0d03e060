//! The Secret from which Platform9's agent reads the uninstall script.
//!
//! That agent reads the script only after the release, when the machine and its Secrets are gone.
//! So the host has a Secret of its own, in its own namespace, until its agent has cleaned up. A
//! machine can write no Secret in another namespace. It passes the script on in the host's
//! `spec.uninstallationScript`, where the agent of v0.5.0 keeps it too.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Object, ObjectReference, Operator, Secret};

use crate::kinds::{ByoHost, NAMESPACES};
use crate::reset::{self, is_released};

/// The key of the script, in this Secret and in an installer's.
pub const KEY: &str = "uninstall";

/// Platform9's manager begins the names of its Secrets in the same way.
const NAME_PREFIX: &str = "byoh-uninstall-";

/// Returns the name of the host's Secret. The host's owner can write any reference, and must not be
/// able to have other Secrets read or deleted, so only such a name in the host's namespace counts.
pub fn name(host: &Object<ByoHost>) -> Option<&str> {
    let secret = host.spec.uninstallation_secret.as_ref()?;
    (secret.namespace == host.metadata.namespace && secret.name.starts_with(NAME_PREFIX))
        .then_some(&secret.name)
}

/// Points the host at a Secret, unless it refers to one already.
pub fn add_reference(host: &mut Object<ByoHost>) {
    let reference = ObjectReference {
        kind: "Secret".to_owned(),
        namespace: host.metadata.namespace.clone(),
        // A restore gives the host a new UID, and the Secret must still be found.
        name: format!("{NAME_PREFIX}byohost-{}", host.metadata.name),
        ..ObjectReference::default()
    };
    host.spec.uninstallation_secret.get_or_insert(reference);
}

/// Works like [`Api::modify`], but also returns false if the installed CRD lacks the field. VMware's
/// CRD has no `uninstallationSecret`, and Platform9's has no `uninstallationScript`. `host` changes
/// only if the result is true.
pub fn modify_if_supported(
    host: &mut Object<ByoHost>,
    edit: impl FnMut(&mut Object<ByoHost>) -> bool,
) -> Result<bool> {
    let mut edited = host.clone();
    match Api::new().modify(&mut edited, edit) {
        Ok(true) => {
            *host = edited;
            Ok(true)
        }
        Ok(false) => Ok(false),
        Err(error) if matches!(error.status(), Some(400 | 422)) => Ok(false),
        Err(error) => Err(error.context(format_args!(
            "cannot update ByoHost {}",
            host.metadata.key()
        ))),
    }
}

/// Returns the host's Secret without its data.
fn find(host: &Object<ByoHost>) -> Result<Option<Object<Secret>>> {
    name(host).map_or(Ok(None), |name| Api::new().names_only().get(name))
}

/// Creates the Secret that the host refers to. The subject of the pass must be in the host's
/// namespace.
pub fn create(host: &Object<ByoHost>, script: &str) -> Result<()> {
    let Some(name) = name(host) else {
        return Ok(());
    };
    let mut secret = Object::new(name, Secret::default());
    secret.metadata.owner_references.push(host.as_owner());
    secret.data.insert(KEY.to_owned(), script.into());
    let created = Api::new().create_if_absent(&secret).map(drop);
    created.map_err(|error| error.context(format_args!("cannot create Secret {name}")))
}

/// Creates the host's Secret from its script, if the Secret is missing and there is an agent to read
/// it. If that is impossible, a released host loses the reference, since its agent would wait for the
/// Secret forever.
pub fn reconcile(host: &mut Object<ByoHost>) -> Result<()> {
    let is_expected = name(host).is_some() || is_released(host);
    if !is_expected || !host.status.shows_agent() || find(host)?.is_some() {
        return Ok(());
    }
    match host.spec.uninstallation_script.clone() {
        Some(script) if !is_namespace_terminating(host)? => {
            // A person or an earlier version of the plugin releases a host without the reference.
            modify_if_supported(host, |host| {
                add_reference(host);
                is_released(host)
            })?;
            create(host, &script)
        }
        _ if is_released(host) && name(host).is_some() => {
            host.spec.uninstallation_secret = None;
            Api::new().if_unchanged().update(host)
        }
        _ => Ok(()),
    }
}

/// Deletes the Secret of a host that is free, and removes the reference and the script
/// without saving the host. VMware's agent leaves the reference behind, and Platform9's leaves both.
pub fn remove(host: &mut Object<ByoHost>) -> Result<()> {
    let was_used = host.spec.uninstallation_secret.is_some() || reset::is_reported(host);
    // A Secret that has lost its reference would give the next machine this one's script.
    add_reference(host);
    if let Some(secret) = find(host)? {
        let deleted = Api::<Secret>::new().delete(&secret.metadata);
        deleted.map_err(|error| error.context("cannot delete the uninstall script's Secret"))?;
    }
    host.spec.uninstallation_secret = None;
    if was_used {
        host.spec.uninstallation_script = None;
    }
    Ok(())
}

/// Whether the host's namespace is being deleted. It then accepts no Secret, and no Role for reading
/// one.
fn is_namespace_terminating(host: &Object<ByoHost>) -> Result<bool> {
    Api::untyped(NAMESPACES)
        .field("metadata.name", host.metadata.namespace.as_str())
        .where_field("metadata.deletionTimestamp", Operator::Exists, &[])
        .any()
}
