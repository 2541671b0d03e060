//! The controllers that are running, for those who ask about an object.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::explanation::{Audience, Explanation};
use crate::kube::client::resource::Resource;
use crate::kube::selection::Key;
use crate::reconcile::assignment::Served;

pub trait Explainer: Send + Sync {
    fn resource(&self) -> Arc<Resource>;

    fn served(&self) -> Vec<Served>;

    /// None for an object that it has not heard of.
    fn explain(&self, key: &Key, audience: Audience) -> Option<Explanation>;
}

#[derive(Default)]
pub struct Directory(Mutex<Vec<Weak<dyn Explainer>>>);

impl Directory {
    pub fn add(&self, worker: &Arc<impl Explainer + 'static>) {
        let mut workers = self.0.lock();
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(Arc::downgrade(worker) as _);
    }

    pub fn all(&self) -> Vec<Arc<dyn Explainer>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
