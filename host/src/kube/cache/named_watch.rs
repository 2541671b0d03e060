//! A watch on the objects of one name, in one namespace or in all.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::accounting::Payer;
use super::cluster::Cache;
use super::store::{Observer, Store};
use crate::kube::{Account, CallResult, Quota, Resource, Selection, Window};

/// This watch does not use the cache's stores, which would hold every object of the kind. Dropping
/// it ends the watch.
pub struct NamedWatch {
    _watch: AbortOnDropHandle<()>,
}

impl NamedWatch {
    /// Returns once `observer` has seen the first list, and fails if that list does.
    pub async fn start(
        cache: &Cache,
        resource: Resource,
        (namespace, name): (Option<&str>, &str),
        observer: &Arc<impl Observer + 'static>,
    ) -> CallResult<Self> {
        // No namespace has more than one such object, and the observer must see each.
        let payer = Payer::Namespaces(Quota::unlimited());
        let store = Store::new(resource.into(), namespace.map(Into::into), payer);
        store.observe(observer);
        let _watch = cache.watch(&store, Some(name));
        store.wait_until_synced(cache.api.deadline()).await;
        let account = Account::unlimited();
        let (_, listed) = store.read(Selection::default(), Window::default(), &account)?;
        listed?;
        Ok(Self { _watch })
    }
}
