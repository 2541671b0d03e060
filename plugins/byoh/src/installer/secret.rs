//! The Secret that carries a config's scripts to the agent.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Api, Object, ObjectReference, Secret};
use capwasm_sdk::{Code, Error, Result};

use crate::keys;
use crate::kinds::K8sInstallerConfig;

const TYPE: &str = "cluster.x-k8s.io/secret";

/// Writes the scripts to the Secret named like the config.
///
/// Cluster API may give a machine and its bootstrap Secret one name, and some names are
/// closed to plugins. Then the Secret's name gets a suffix.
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
            Ok(Some(mut secret)) if is_for(&secret, config) => {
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

/// Writing a Secret also has it deleted with the config, so its name is not enough. One whose
/// owner reference a restore has dropped is known by the machine's mark.
fn is_for(secret: &Object<Secret>, config: &Object<K8sInstallerConfig>) -> bool {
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
    secret.type_ = Some(TYPE.to_owned());
    secret.data.extend(scripts);
    if let Some(mark) = config.metadata.annotations.get(keys::MACHINE_MARK) {
        let annotations = &mut secret.metadata.annotations;
        annotations.insert(keys::MACHINE_MARK.to_owned(), mark.clone());
    }
    config.adopt(&mut secret.metadata);
}
