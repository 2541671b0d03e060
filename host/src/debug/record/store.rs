//! Keeps recorded passes in Secrets of the plugin namespace, which no plugin can reach.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::recording::{LABEL, Recording, SECRET_TYPE, secret_name};
use crate::kube::cache::{Cache, Object, Operation, Read, Tracker, Write};
use crate::kube::client::resource::Resource;
use crate::kube::error::{CallResult, Code};
use crate::kube::field_path::Projection;
use crate::kube::selection::{Key, Operator, Predicate, Selection};

/// Whoever can annotate an object can ask for a Secret, which takes up to 768 KiB of etcd.
const MOST_SECRETS: usize = 128;
const MOST_OF_A_NAMESPACE: usize = 8;
/// The last places are only for the first recording of a namespace.
const RESERVED_FOR_FIRSTS: usize = 48;
const SUBJECT_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/subject";

/// It is held from counting the Secrets until a new one is in the cache.
static COUNTING: Mutex<()> = Mutex::const_new(());

/// Returns the Secret's key.
pub async fn keep(cache: &Arc<Cache>, namespace: &str, recording: Recording) -> CallResult<Key> {
    let subject = Key::parse(&recording.object);
    let name = secret_name(&recording.plugin, &recording.controller, &subject);
    let key = Key::new(namespace, &name);
    let secrets = Resource::secrets();
    // This is decided from the cache, so that a refusal costs no request and no wait.
    let existing = all_secrets(cache, namespace).await?;
    if !existing.iter().any(|secret| secret.key == key) {
        check_room(&existing, &subject.namespace)?;
    }
    if let Some(secret) = cache.fetch(&secrets, &key).await? {
        let patch = Operation::Patch {
            patch: json!({"data": recording.added_to(&secret.value()["data"])}),
            subresource: None,
            version: Some(secret.version),
        };
        return write(cache, key, patch).await;
    }
    let metadata = json!({
        "name": key.name,
        "labels": {LABEL: recording.plugin},
        "annotations": {SUBJECT_ANNOTATION: format!("{} {subject}", recording.controller)},
    });
    let data = recording.added_to(&Value::Null);
    let secret = json!({"metadata": metadata, "type": SECRET_TYPE, "data": data});
    let _counting = COUNTING.lock().await;
    check_room(&all_secrets(cache, namespace).await?, &subject.namespace)?;
    write(cache, key, Operation::Create(secret)).await
}

/// This and [`write`] have trackers of their own, or each recording would wake its subject.
async fn all_secrets(cache: &Arc<Cache>, namespace: &str) -> CallResult<Vec<Arc<Object>>> {
    let all = Selection {
        namespace: Some(namespace.into()),
        predicates: [Predicate::on_label(LABEL, Operator::Exists, &[])?].into(),
        fields: Projection::metadata(&["uid"]),
        name: None,
    };
    Tracker::default()
        .list(cache, &Resource::secrets(), Read::of(all))
        .await
}

async fn write(cache: &Arc<Cache>, key: Key, operation: Operation) -> CallResult<Key> {
    let write = Write {
        resource: Resource::secrets().into(),
        key: key.clone(),
        operation,
    };
    Tracker::default().write(cache, write).await.map(|_| key)
}

/// The refusal reads the same whichever limit causes it, since one of them counts other namespaces.
fn check_room(secrets: &[Arc<Object>], namespace: &str) -> CallResult<()> {
    let is_ours = |secret: &&Arc<Object>| {
        let secret = secret.value();
        let subject = secret["metadata"]["annotations"][SUBJECT_ANNOTATION].as_str();
        let object = subject.and_then(|subject| subject.split_once(' '));
        object.is_some_and(|(_, object)| *Key::parse(object).namespace == *namespace)
    };
    if has_room(secrets.iter().filter(is_ours).count(), secrets.len()) {
        return Ok(());
    }
    Err(Code::TooLarge.because(format!(
        "this namespace has no room for another recording; an administrator can delete Secrets \
         with the label {LABEL}"
    )))
}

fn has_room(ours: usize, all: usize) -> bool {
    let reserved = if ours == 0 { 0 } else { RESERVED_FOR_FIRSTS };
    ours < MOST_OF_A_NAMESPACE && all + reserved < MOST_SECRETS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_that_take_all_they_can_leave_a_place_for_dozens_more() {
        let mut taken: Vec<usize> = Vec::new();
        for _ in 0..100 {
            let others: usize = taken.iter().sum();
            taken.push(
                (0..)
                    .take_while(|&ours| has_room(ours, others + ours))
                    .count(),
            );
        }
        assert_eq!(taken, [vec![8; 10], vec![1; 48], vec![0; 42]].concat());
    }
}
