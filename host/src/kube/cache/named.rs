//! A watch on the objects of one name, in one namespace or in all.

use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use super::cluster::Cache;
use super::holdings::Payer;
use super::store::{Observer, Store};
use crate::kube::client::resource::Resource;
use crate::kube::error::CallResult;
use crate::kube::quota::{Account, Quota};
use crate::kube::selection::{Selection, Window};

/// It is apart from the cache's own stores, which would hold every object of the kind.
/// Dropping it ends the watch.
pub struct NamedWatch {
    _watch: AbortOnDropHandle<()>,
}

impl NamedWatch {
    /// Fails unless the first list succeeds, which `observer` has then seen.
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
        store.settled(cache.api.deadline()).await;
        store
            .read(
                Selection::default(),
                Window::default(),
                &Account::unlimited(),
            )?
            .1?;
        Ok(Self { _watch })
    }
}
