//! Keeps recorded passes in Secrets of the plugin namespace, which no plugin can reach.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::recording::{LABEL, Recording, SECRET_TYPE, secret_name};
use crate::kube::cache::{Operation, Read, Write};
use crate::kube::events::{Event, Notice, Reference, Repeat};
use crate::kube::{
    Cache, CallResult, Code, Key, Object, Operator, Predicate, Projection, Resource, Selection,
    Tracker,
};
use crate::reconcile::process_state::Shared;

/// Anyone who can annotate an object can ask for a Secret, which takes up to 768 KiB of etcd.
const MAX_SECRETS: usize = 128;
const MAX_SECRETS_PER_NAMESPACE: usize = 8;
/// How many of [`MAX_SECRETS`] are kept for namespaces that have no recording yet.
const RESERVED_SECRETS: usize = 48;
const SUBJECT_ANNOTATION: &str = "capwasm.cluster.x-k8s.io/subject";

/// This is held from counting the Secrets until a new one is in the cache.
static CREATION_LOCK: Mutex<()> = Mutex::const_new(());

/// Adds `recording` to the Secret of `subject`, and returns the Secret's key. A failure is logged,
/// and shown as a Warning on the subject.
pub async fn save_or_warn(
    shared: &Shared,
    resource: &Arc<Resource>,
    subject: &Key,
    recording: Recording,
) -> Option<Key> {
    let cache = &shared.clusters.management;
    let error = match save(cache, &shared.plugin_namespace, recording).await {
        Ok(secret) => return Some(secret),
        Err(error) => error,
    };
    tracing::warn!(%error, "the pass was not recorded");
    let message = match error.code {
        Code::TooLarge => error.message,
        // Any other error is about the plugin namespace, which a tenant must not see.
        _ => "the recording could not be stored; the host's log says why".into(),
    };
    let event = Event {
        warning: true,
        reason: "NotRecorded".into(),
        message,
    };
    let about = Reference::to(resource, &*cache.peek(resource, subject)?);
    let recorder = &shared.recorder;
    recorder.record(Notice { about, event }, &"capwasm".into(), Repeat::Reminder);
    None
}

async fn save(cache: &Arc<Cache>, namespace: &str, recording: Recording) -> CallResult<Key> {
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
        let patch = json!({"data": recording.added_to(&secret.value()["data"])});
        return write(cache, key, Operation::patch(patch, Some(secret.version))).await;
    }
    let described = format!("{} {subject}", recording.controller);
    let mut secret = Secret::default();
    secret.metadata.name = Some(name);
    secret.metadata.labels = Some([(LABEL.into(), recording.plugin.clone())].into());
    secret.metadata.annotations = Some([(SUBJECT_ANNOTATION.into(), described)].into());
    secret.type_ = Some(SECRET_TYPE.into());
    let mut secret = json!(secret);
    secret["data"] = recording.added_to(&Value::Null);
    let _creating = CREATION_LOCK.lock().await;
    check_room(&all_secrets(cache, namespace).await?, &subject.namespace)?;
    write(cache, key, Operation::Create(secret)).await
}

/// This and [`write`] have trackers of their own, or each recording would queue its subject again.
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
    let write = Write::new(Resource::secrets(), key.clone(), operation);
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
    let reserved = if ours == 0 { 0 } else { RESERVED_SECRETS };
    ours < MAX_SECRETS_PER_NAMESPACE && all + reserved < MAX_SECRETS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namespaces_that_take_all_they_can_leave_room_for_dozens_more() {
        let mut taken: Vec<usize> = Vec::new();
        for _ in 0..100 {
            let others: usize = taken.iter().sum();
            let allowed = (0..).take_while(|&ours| has_room(ours, others + ours));
            taken.push(allowed.count());
        }
        assert_eq!(taken, [vec![8; 10], vec![1; 48], vec![0; 42]].concat());
    }
}
