//! The Secret that carries a config's scripts to the agent.

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Api, Object, ObjectReference, Resource, Secret};
use capwasm_sdk::{Code, Error, Result};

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

fn is_for(secret: &Object<Secret>, config: &Object<K8sInstallerConfig>) -> bool {
    let is_bootstrap_data = secret.data.contains_key("value");
    let is_anothers = secret.metadata.controller().is_some_and(|owner| {
        !K8sInstallerConfig::KIND.is(&owner.api_version, &owner.kind)
            || owner.name != config.metadata.name
    });
    secret.type_.as_deref() == Some(TYPE) && !is_bootstrap_data && !is_anothers
}

fn fill(
    secret: &mut Object<Secret>,
    config: &Object<K8sInstallerConfig>,
    scripts: BTreeMap<String, Vec<u8>>,
) {
    secret.type_ = Some(TYPE.to_owned());
    secret.data.extend(scripts);
    config.adopt(&mut secret.metadata);
}
