//! The controller that releases each held Secret once no object needs it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::runtime::Handle;

use super::hold_for;
use crate::capi::credentials::{CREDENTIALS, HELD_FOR, parse_key_list};
use crate::kube::cache::{Change, Read};
use crate::kube::metadata::has_finalizer;
use crate::kube::names::qualified;
use crate::kube::{
    CallResult, Code, FieldPath, Freshness, Key, Object, Observer, Projection, Resource, Selection,
    Tracker,
};
use crate::reconcile::controller::config::ServedKind;
use crate::reconcile::dispatch::{ReconcileRequest, Reconciler, dispatch};
use crate::reconcile::sharing::ConsumerNamespace;
use crate::reconcile::{Next, Priority, Queue, Shared};
use crate::sandbox::Place;
use crate::sandbox::grants::Action;

const CONCURRENCY: usize = 4;

pub struct HeldSecrets {
    shared: Arc<Shared>,
    /// The kinds that are reconciled without a running controller.
    standalone: Vec<ServedKind>,
}

struct QueueHeldSecrets(Arc<Queue>);

impl Observer for QueueHeldSecrets {
    fn observe(&self, change: &Change, _: bool) {
        let is_marked = |json: &str| json.contains(CREDENTIALS) || json.contains(HELD_FOR);
        if change.new.as_ref().is_some_and(|it| is_marked(it.json())) {
            self.0.push(&change.key, Priority::Change);
        }
    }
}

impl HeldSecrets {
    /// Runs until the host stops.
    pub async fn run(shared: &Arc<Shared>) {
        let queue = Arc::clone(&shared.held_secrets);
        let arrivals = Arc::new(QueueHeldSecrets(Arc::clone(&queue)));
        let cache = &shared.clusters.management;
        cache.store(&Resource::secrets(), None).observe(&arrivals);
        let secrets = Arc::new(Self::new(shared, Vec::new()));
        dispatch(queue, secrets, Handle::current(), shared.stop.clone()).await;
    }

    /// `standalone` is for a command that runs the passes of those kinds itself.
    pub fn new(shared: &Arc<Shared>, standalone: Vec<ServedKind>) -> Self {
        Self {
            shared: Arc::clone(shared),
            standalone,
        }
    }

    fn served(&self) -> impl Iterator<Item = ServedKind> {
        let running = self.shared.controllers.all().into_iter();
        let running = running.flat_map(|controller| controller.config().served());
        running.chain(self.standalone.iter().cloned())
    }

    /// Removes the users that no longer need the Secret, and its finalizer with the last of them.
    /// When in doubt, the Secret stays held.
    pub async fn review(&self, key: &Key, tracker: &mut Tracker) -> CallResult<Next> {
        let cache = &self.shared.clusters.management;
        let secrets = Resource::secrets();
        let fields = Projection::metadata(&["annotations", "labels", "finalizers"]);
        let secret = tracker.get(cache, &secrets, key, fields, Freshness::Cached);
        let Some(secret) = secret.await? else {
            return Ok(Next::GONE);
        };
        let mut users = BTreeSet::new();
        let mut next = Next::IDLE;
        let metadata = secret.value();
        // A finalizer that was removed by hand stays off, until a pass needs the Secret again.
        let is_held = has_finalizer(&metadata, CREDENTIALS);
        let listed = parse_key_list(&metadata, HELD_FOR);
        for user in listed.into_iter().filter(|_| is_held) {
            let is_needed = self.is_needed(&secret, &user, tracker).await;
            if let Err(error) = &is_needed {
                tracing::debug!(secret = %key, %user, %error, "the Secret stays held for now");
                next = Next::RETRY;
            }
            if is_needed.unwrap_or(true) {
                users.insert(user);
            }
        }
        hold_for(&users, &secret, tracker, cache).await?;
        Ok(if users.is_empty() { Next::GONE } else { next })
    }

    /// Says whether an object of the kind and the namespace in `user` lists `held`. This
    /// subscribes to just one of them, picked at random, so that deleting a thousand in any
    /// order costs a few searches.
    async fn is_needed(
        &self,
        held: &Object,
        user: &Key,
        tracker: &mut Tracker,
    ) -> CallResult<bool> {
        let cache = &self.shared.clusters.management;
        let secret = &held.key;
        if user.namespace().is_none() && cache.is_confined() {
            return Ok(true);
        }
        let Some(resource) = self.resource(&user.name).await? else {
            return Ok(false);
        };
        let fields = Projection::new([FieldPath::of(&["metadata", "annotations", CREDENTIALS])]);
        let needs = |object: &Object| {
            (user.namespace().is_some() || object.key.namespace != secret.namespace)
                && object.json().contains(CREDENTIALS)
                && parse_key_list(&object.value(), CREDENTIALS).contains(secret)
        };
        // Releasing a Secret that is being deleted cannot be undone.
        for freshness in [Freshness::Cached, Freshness::Live] {
            let selection = Selection::all(user.namespace().map(Into::into), fields.clone());
            let mut all = Read::of(selection);
            all.freshness = freshness;
            all.is_visible = &needs;
            let mut found = Tracker::default().list(cache, &resource, all).await?;
            fastrand::shuffle(&mut found);
            for object in found {
                let is_open = self.is_open_to(&object.key, &resource, held, tracker);
                if !is_open.await? {
                    continue;
                }
                let fields = fields.clone();
                let now = tracker.get(cache, &resource, &object.key, fields, Freshness::Cached);
                if now.await?.is_some_and(|object| needs(&object)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Any object can claim to need a Secret, but only one that may use it has it held.
    async fn is_open_to(
        &self,
        user: &Key,
        kind: &Resource,
        secret: &Object,
        tracker: &mut Tracker,
    ) -> CallResult<bool> {
        let Some(namespace) = user.namespace().filter(|it| **it != *secret.key.namespace) else {
            return Ok(true);
        };
        let action = Action::GET_SECRETS;
        let place = Place {
            namespace: secret.key.namespace(),
            name: Some(&secret.key.name),
            subject_namespace: Some(namespace),
        };
        let is_opened = self.served().any(|(served, environment)| {
            served.is_same_kind(kind)
                && environment.authorizer.allows_cross_namespace(action, place)
        });
        let consumer =
            ConsumerNamespace::of(namespace, tracker, &self.shared.clusters.management).await?;
        Ok(consumer.may_use(secret, is_opened))
    }

    /// Returns `None` if the cluster has no such kind. Only a kind that a plugin serves is looked
    /// at, since anyone who can edit a Secret can name any.
    async fn resource(&self, name: &str) -> CallResult<Option<Arc<Resource>>> {
        let (kind, group) = name.split_once('.').unwrap_or((name, ""));
        let is_named = |(it, _): &ServedKind| qualified(&it.kind, &it.group) == name;
        if let Some((resource, _)) = self.served().find(is_named) {
            return Ok(Some(resource));
        }
        let cache = &self.shared.clusters.management;
        match cache.discover(group, kind, &[]).await {
            Err(error) if error.code == Code::UnknownKind => Ok(None),
            Err(error) => Err(error),
            Ok(_) => Err(Code::NotSent.because(format!("no plugin serves {name}"))),
        }
    }
}

impl Reconciler for HeldSecrets {
    type ObjectState = ();

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }

    async fn reconcile(&self, request: ReconcileRequest<'_, ()>) -> Next {
        self.shared.clusters.management.api.fence.opened().await;
        let reviewed = self.review(request.key, request.tracker).await;
        reviewed.unwrap_or_else(|error| {
            if !(error.is_conflict() || error.is_not_found()) {
                tracing::warn!(secret = %request.key, %error, "the Secret was not released");
            }
            Next::RETRY
        })
    }
}
