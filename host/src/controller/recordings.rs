//! Keeps recorded passes in Secrets of the plugin namespace, which no plugin can reach.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::cache::{Cache, Operation, Read, Tracker, Write};
use crate::clients::resource::Resource;
use crate::model::error::{CallResult, Code};
use crate::model::path::Projection;
use crate::model::recording::{LABEL, Recording, SECRET_TYPE, secret_name};
use crate::model::selection::{Key, Operator, Predicate, Selection};

/// Whoever can annotate an object can ask for one.
const MOST_SECRETS: usize = 32;
const SUBJECT_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/subject";

/// Returns the Secret's key.
pub async fn keep(cache: &Arc<Cache>, namespace: &str, recording: Recording) -> CallResult<Key> {
    let Recording {
        plugin,
        controller,
        object,
        ..
    } = &recording;
    let key = Key::new(
        namespace,
        &secret_name(plugin, controller, &Key::parse(object)),
    );
    // Its own, or each recording would wake the subject for the next.
    let (mut tracker, secrets) = (Tracker::default(), Resource::secrets());
    let operation = match cache.fetch(&secrets, &key).await? {
        Some(secret) => Operation::Patch {
            patch: json!({"data": recording.added_to(&secret.value()["data"])}),
            subresource: None,
            version: Some(secret.version),
        },
        None => {
            let all = Selection {
                namespace: Some(namespace.into()),
                predicates: [Predicate::on_label(LABEL, Operator::Exists, &[])?].into(),
                fields: Projection::metadata(&["uid"]),
                name: None,
            };
            if tracker.list(cache, &secrets, Read::of(all)).await?.len() >= MOST_SECRETS {
                return Err(Code::TooLarge.because(format!(
                    "{namespace} holds {MOST_SECRETS} recordings; delete some Secrets with the label {LABEL}"
                )));
            }
            let metadata = json!({
                "name": key.name,
                "labels": {LABEL: plugin},
                "annotations": {SUBJECT_ANNOTATION: format!("{controller} {object}")},
            });
            let data = recording.added_to(&Value::Null);
            Operation::Create(json!({"metadata": metadata, "type": SECRET_TYPE, "data": data}))
        }
    };
    let write = Write {
        resource: secrets.into(),
        key: key.clone(),
        operation,
    };
    tracker.write(cache, write).await.map(|_| key)
}
