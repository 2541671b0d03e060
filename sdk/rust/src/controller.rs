//! The [`Controller`] trait, which reconciles objects of any kind.

use std::ops::{Deref, DerefMut};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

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
pub struct Subject<T> {
    object: Object<T>,
    /// The object as it was last staged, if it has been since it was read.
    staged: Option<Value>,
}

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

    /// Hands the changes so far to the host, which writes them with its next save. Call it before
    /// you start an [`operation`](crate::operation) whose record needs them.
    pub fn stage(&mut self) -> Result<()> {
        let edit = match self.staged.clone() {
            Some(before) => self.object.edit_since(before)?,
            None => self.object.edit()?,
        };
        if let Some(edit) = edit {
            let after = edit.after.clone();
            host::with(|host| host.stage(Change::Edit(edit)))?;
            self.staged = Some(after);
        }
        Ok(())
    }

    fn load() -> Result<Self> {
        Ok(Self {
            object: Object::read(host::with(|host| host.subject())?, &[])?,
            staged: None,
        })
    }

    /// Runs `edit` on the subject, and stages its changes even if it fails.
    pub(crate) fn edit<R>(edit: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let mut subject = Self::load()?;
        let result = edit(&mut subject);
        let staged = subject
            .stage()
            .map_err(|error| error.context("cannot record the changes"));
        match (result, staged) {
            (result, Ok(())) => result,
            (Ok(_), Err(error)) => Err(error),
            (Err(first), Err(second)) => Err(first.followed_by(&second)),
        }
    }
}

impl<T> Deref for Subject<T> {
    type Target = Object<T>;

    fn deref(&self) -> &Object<T> {
        &self.object
    }
}

impl<T> DerefMut for Subject<T> {
    fn deref_mut(&mut self) -> &mut Object<T> {
        &mut self.object
    }
}

pub(crate) fn run<C: Controller>() -> Result<Progress> {
    Subject::edit(|subject| match host::with(|host| host.phase()) {
        Phase::Normal => C::reconcile(subject),
        Phase::Delete => C::delete(subject).map(Progress::without_value),
        Phase::Paused => C::paused(subject),
    })
}
