//! Readers: a plugin can let one user read a subject, or some Secrets in its namespace.

pub mod rbac;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use self::rbac::{ReaderRbac, bindings, is_same, owner_reference, roles};
use super::calls::host_state::HostState;
use super::calls::target::invalid;
use crate::kube::cache::{Operation, Read, Write};
use crate::kube::names::{PLUGIN_LABEL, is_object_name, plugin_role_name};
use crate::kube::protected::check_secret;
use crate::kube::{
    Cache, CallResult, Code, Freshness, Object, Predicate, Projection, Resource, Selection, Tracker,
};
use crate::sandbox::grants::{Action, not_granted};
use crate::sandbox::{Reader, ReaderScope};

/// Each Secret of a reader costs a subscription. A machine's agent needs two or three.
const MAX_SECRETS: usize = 16;
const MAX_USER_BYTES: usize = 512;

impl HostState {
    pub async fn set_reader(&mut self, reader: Option<Reader>) -> CallResult<()> {
        let scope = ReaderScope::of(&self.subject.stored().key);
        if let Some(reader) = &reader {
            validate(reader, scope)?;
        }
        let authorizer = &self.environment.authorizer;
        // Without the grant, the host has no RBAC to look for an earlier reader either.
        if scope.users(&authorizer.grants).is_empty() {
            let user = reader.as_ref().map_or("USER", |reader| &reader.user);
            return Err(not_granted("setting a reader", &scope.line(user)));
        }
        let Some(mut reader) = reader else {
            return self.store_reader(None).await;
        };
        if let Err(refusal) = authorizer.check_reader(scope, &reader.user) {
            self.store_reader(None).await?;
            return Err(refusal);
        }

        let mut verdict = Ok(());
        for name in std::mem::take(&mut reader.secrets) {
            match self.check_readable(&name).await {
                Ok(()) => reader.secrets.push(name),
                Err(error) if matches!(error.code, Code::NotGranted | Code::Protected) => {
                    verdict = verdict.and(Err(error));
                }
                Err(error) => return Err(error),
            }
        }
        reader.secrets.sort();
        reader.secrets.dedup();
        let reads_something = reader.subject || !reader.secrets.is_empty();
        self.store_reader(reads_something.then_some(reader)).await?;
        verdict
    }

    /// A plugin can pass on only what it could read itself.
    async fn check_readable(&mut self, name: &str) -> CallResult<()> {
        let key = self.subject.stored().key.sibling(name);
        let authorizer = &self.environment.authorizer;
        authorizer.check_beside_subject(Action::GET_SECRETS, &key)?;
        self.check_secret_name(&key).await?;
        let cache = &self.clusters.management;
        let secrets = Resource::secrets();
        let fields = Projection::metadata(&["annotations", "labels"]);
        let tracker = &mut self.tracker;
        let found = tracker.get(cache, &secrets, &key, fields, Freshness::Cached);
        let secret = found.await?.map(|secret| secret.value());
        check_secret(&key, &secret.unwrap_or_default())
    }

    async fn store_reader(&mut self, reader: Option<Reader>) -> CallResult<()> {
        let authorizer = &self.environment.authorizer;
        let subject = self.subject.stored();
        let mut store = RbacStore {
            rbac: ReaderRbac {
                plugin: &authorizer.plugin_name,
                resource: &self.subject.binding.resource,
                subject: &subject.key,
            },
            cache: &self.clusters.management,
            tracker: &mut self.tracker,
        };
        let Some(reader) = reader else {
            return store.revoke().await;
        };
        let name = plugin_role_name(&authorizer.plugin_name, &authorizer.plugin_namespace);
        let owner = store.plugin_role(&name).await?;
        // Without this, a pass during the uninstallation would leave a right behind.
        if owner.is_none() && self.options.requires_plugin_role {
            return Err(Code::MissingRbac.because(format!(
                "a reader needs the ClusterRole {name}; apply the one that `capwasm pack` prints"
            )));
        }
        store.grant(&reader, owner, &subject.uid).await
    }
}

fn validate(reader: &Reader, scope: ReaderScope) -> CallResult<()> {
    if reader.user.is_empty() || reader.user.len() > MAX_USER_BYTES {
        let message = format!("a reader's name must have 1 to {MAX_USER_BYTES} bytes");
        return Err(invalid(message));
    }
    if reader.secrets.len() > MAX_SECRETS {
        return Err(Code::TooLarge.because(format!("a reader may get {MAX_SECRETS} Secrets")));
    }
    if scope == ReaderScope::Cluster && !reader.secrets.is_empty() {
        let message = "the subject has no namespace, so its reader can get no Secret";
        return Err(invalid(message));
    }
    match reader.secrets.iter().find(|name| !is_object_name(name)) {
        Some(name) => Err(invalid(format!("{name:?} is not the name of a Secret"))),
        None => Ok(()),
    }
}

pub struct RbacStore<'a> {
    pub rbac: ReaderRbac<'a>,
    pub cache: &'a Arc<Cache>,
    pub tracker: &'a mut Tracker,
}

impl RbacStore<'_> {
    /// The garbage collector deletes a deleted subject's binding. This deletes the role that it leaves.
    pub async fn remove_role_of_deleted(&mut self) -> CallResult<()> {
        let roles = roles(self.rbac.scope());
        let role = self.cache.peek(&roles, &self.rbac.key());
        self.delete_if_ours(&roles, role.as_deref()).await
    }

    /// Returns a reference to the ClusterRole that was installed with the plugin, usually as `name`.
    async fn plugin_role(&mut self, name: &str) -> CallResult<Option<OwnerReference>> {
        let cluster_roles = roles(ReaderScope::Cluster);
        // Kustomize can have renamed it, as it does for clusterctl.
        let labelled = Predicate::equals(&["metadata", "labels", PLUGIN_LABEL], self.rbac.plugin);
        let uid = Projection::metadata(&["uid"]);
        let read = Read::of(Selection::matching(labelled, uid));
        let found = self.tracker.list(self.cache, &cluster_roles, read).await?;
        let role = found.iter().min_by_key(|role| *role.key.name != *name);
        Ok(role.map(|role| owner_reference(&cluster_roles, &role.key.name, &role.uid)))
    }

    async fn grant(
        &mut self,
        reader: &Reader,
        owner: Option<OwnerReference>,
        subject_uid: &str,
    ) -> CallResult<()> {
        let roles = roles(self.rbac.scope());
        let bindings = bindings(self.rbac.scope());
        let role = self.get(&roles).await?;
        let binding = self.get(&bindings).await?;
        for (resource, stored) in [(&roles, &role), (&bindings, &binding)] {
            let is_foreign = |stored: &Object| !self.rbac.is_ours(&stored.value());
            if stored.as_deref().is_some_and(is_foreign) {
                self.revoke().await?;
                let what = format!("the {} {}", resource.kind, self.rbac.key());
                let message = format!("{what} was not made for this plugin; delete it");
                return Err(Code::NotOwner.because(message));
            }
        }

        // An outdated binding goes first, so that its user never has the new rules.
        let wanted_binding = self.rbac.binding(&reader.user, subject_uid);
        let is_wanted = |stored: &Object| is_same(&stored.value(), &wanted_binding);
        let is_bound = binding.as_deref().is_some_and(is_wanted);
        if !is_bound {
            self.delete_if_ours(&bindings, binding.as_deref()).await?;
        }
        let wanted_role = self.rbac.role(reader, owner);
        match role {
            None => self.write(&roles, Operation::Create(wanted_role)).await?,
            Some(stored) if is_same(&stored.value(), &wanted_role) => {}
            Some(stored) => {
                let owners = &wanted_role["metadata"]["ownerReferences"];
                let rules = &wanted_role["rules"];
                let patch = json!({"metadata": {"ownerReferences": owners}, "rules": rules});
                let operation = Operation::patch(patch, Some(stored.version));
                self.write(&roles, operation).await?;
            }
        }
        if !is_bound {
            self.write(&bindings, Operation::Create(wanted_binding))
                .await?;
        }
        Ok(())
    }

    async fn revoke(&mut self) -> CallResult<()> {
        for resource in [bindings(self.rbac.scope()), roles(self.rbac.scope())] {
            let stored = self.get(&resource).await?;
            self.delete_if_ours(&resource, stored.as_deref()).await?;
        }
        Ok(())
    }

    async fn get(&mut self, resource: &Resource) -> CallResult<Option<Arc<Object>>> {
        let key = self.rbac.key();
        let whole = Projection::default();
        self.tracker
            .get(self.cache, resource, &key, whole, Freshness::Cached)
            .await
    }

    async fn delete_if_ours(
        &mut self,
        resource: &Resource,
        stored: Option<&Object>,
    ) -> CallResult<()> {
        let Some(stored) = stored.filter(|stored| self.rbac.is_ours(&stored.value())) else {
            return Ok(());
        };
        let operation = Operation::Delete {
            uid: Some(stored.uid.to_string()),
            version: None,
        };
        self.write(resource, operation).await
    }

    async fn write(&mut self, resource: &Resource, operation: Operation) -> CallResult<()> {
        let write = Write::new(resource.clone(), self.rbac.key(), operation);
        self.tracker.write(self.cache, write).await.map(drop)
    }
}
