//! The [`Controller`] trait, which reconciles objects of any kind.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::host::{self, Change, Phase};
use crate::kube::Object;
use crate::{Done, Gone, Progress, Result};

/// Reconciles one kind. Implement it on the type that models the kind's `spec` and
/// `status`, and register it with [`ControllerSpec`](crate::plugin::ControllerSpec).
///
/// The type needs only the fields that the plugin uses. What a pass changes in its
/// subject is written when it returns, with an error too, and the rest is left alone.
pub trait Controller: Serialize + DeserializeOwned {
    /// Reconciles a subject that is not being deleted. The host calls it only after the
    /// controller's gates are met and its finalizer is stored.
    fn reconcile(subject: &mut Subject<Self>) -> Result<Progress>;

    /// Cleans up after a subject that is being deleted. Its Machine and Cluster may already be
    /// gone. The host removes the finalizer only when this returns [`Gone`].
    fn delete(_subject: &mut Subject<Self>) -> Result<Progress<Gone>> {
        Ok(Done(Gone))
    }

    /// Runs while the subject or its Cluster is paused, if the controller is registered
    /// with [`while_paused`](crate::plugin::ControllerSpec::while_paused).
    fn paused(_subject: &mut Subject<Self>) -> Result<Progress> {
        Ok(Done(()))
    }
}

/// The object that a pass reconciles.
///
/// Edit its fields, labels, annotations and owner references in place. Conditions and
/// the results of the Cluster API contract are set through [`pass`](crate::pass).
#[derive(Debug)]
pub struct Subject<T>(Object<T>);

impl<T: Serialize + DeserializeOwned> Subject<T> {
    /// Writes the subject's changes so far to the API server. Call it before a side effect that the
    /// next pass must know about, even after a crash. Afterwards the subject holds the stored
    /// object.
    pub fn save(&mut self) -> Result<()> {
        self.stage()?;
        host::with(|host| host.save())?;
        *self = Self::load()?;
        Ok(())
    }

    fn load() -> Result<Self> {
        Object::read(host::with(|host| host.subject())?, &[]).map(Self)
    }

    fn stage(&mut self) -> Result<()> {
        if let Some(patch) = self.0.changes()? {
            host::with(|host| host.stage(Change::Patch(patch.clone())))?;
            self.0.mark_sent(&patch);
        }
        Ok(())
    }
}

impl<T> Deref for Subject<T> {
    type Target = Object<T>;

    fn deref(&self) -> &Object<T> {
        &self.0
    }
}

impl<T> DerefMut for Subject<T> {
    fn deref_mut(&mut self) -> &mut Object<T> {
        &mut self.0
    }
}

/// Runs one pass of `C`, and stages its edits of the subject even if the pass fails.
pub(crate) fn run<C: Controller>() -> Result<Progress> {
    let mut subject = Subject::<C>::load()?;
    let result = match host::with(|host| host.phase()) {
        Phase::Normal => C::reconcile(&mut subject),
        Phase::Delete => C::delete(&mut subject).map(Progress::without_value),
        Phase::Paused => C::paused(&mut subject),
    };
    let staged = subject
        .stage()
        .map_err(|error| error.context("cannot record the changes"));
    match (result, staged) {
        (result, Ok(())) => result,
        (Ok(_), Err(error)) => Err(error),
        (Err(first), Err(second)) => Err(first.followed_by(&second)),
    }
}
