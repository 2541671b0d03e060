//! Stores a config's scripts in the Secret that the agent reads.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Api, Object, ObjectReference, Secret};
use capwasm_sdk::{Code, Error, Result};

use crate::keys;
use crate::kinds::K8sInstallerConfig;

const SECRET_TYPE: &str = "cluster.x-k8s.io/secret";

/// Writes the scripts to the Secret that has the config's name, and returns a reference to it.
///
/// That name may be taken by the machine's bootstrap Secret, or be one that the host protects from
/// plugins. The Secret's name then gets the suffix `-installer`.
pub fn store(
    config: &Object<K8sInstallerConfig>,
    scripts: BTreeMap<String, Vec<u8>>,
) -> Result<ObjectReference> {
    let secrets = Api::<Secret>::new();
    let name = &config.metadata.name;
    let names = [name.clone(), format!("{name}-installer")];
    for name in &names {
        let written = match secrets.get(name) {
            Ok(None) => {
                let mut secret = Object::new(name, Secret::default());
                fill(&mut secret, config, scripts);
                secrets.create(&secret)
            }
            Ok(Some(mut secret)) if belongs_to(&secret, config) => {
                fill(&mut secret, config, scripts);
                secrets.if_unchanged().update(&mut secret).map(|()| secret)
            }
            Ok(Some(_)) => continue,
            Err(error) if error.code() == Some(Code::Protected) => continue,
            Err(error) => Err(error),
        };
        return match written {
            Ok(secret) => Ok(secret.reference()),
            Err(error) => Err(error.context(format_args!("cannot write Secret {name}"))),
        };
    }
    Err(Error::no_retry(
        "SecretTaken",
        format!("the Secrets {} hold something else", names.join(" and ")),
    ))
}

/// Whether the config may overwrite this Secret, which is then deleted with the config. A matching
/// name is not enough. If a restore has dropped the owner reference, the machine's mark decides.
fn belongs_to(secret: &Object<Secret>, config: &Object<K8sInstallerConfig>) -> bool {
    let mark = config.metadata.annotations.get(keys::MACHINE_MARK);
    match secret.metadata.controller() {
        Some(owner) => owner.uid == config.metadata.uid,
        None => mark.is_some() && mark == secret.metadata.annotations.get(keys::MACHINE_MARK),
    }
}

fn fill(
    secret: &mut Object<Secret>,
    config: &Object<K8sInstallerConfig>,
    scripts: BTreeMap<String, Vec<u8>>,
) {
    secret.type_ = Some(SECRET_TYPE.to_owned());
    secret.data.extend(scripts);
    if let Some(mark) = config.metadata.annotations.get(keys::MACHINE_MARK) {
        let annotations = &mut secret.metadata.annotations;
        annotations.insert(keys::MACHINE_MARK.to_owned(), mark.clone());
    }
    config.adopt(&mut secret.metadata);
}
