//! Decides from annotations and marks which object owns a machine, and which is only a copy.

pub mod handovers;
pub mod lookup;
pub mod mark;
mod provider_id;
pub mod records;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::handovers::Handovers;
use self::mark::Mark;
pub use self::provider_id::IdHolder;
use super::metadata::DELETE_FOR_MOVE;
use super::provider_results::is_provisioned;
use crate::kube::metadata::{annotation, has_finalizer, is_annotated, is_terminating, provider_id};
use crate::kube::{CallResult, Code, FieldPath, Key, Projection};
use crate::util::Digest;

pub const MARK: &str = "capwasm.cluster.x-k8s.io/mark";
/// `MARK PROVIDER_ID`: the owner of that ID. It is ignored once the object has another ID.
pub const PROVIDER_ID_HOLDER: &str = "capwasm.cluster.x-k8s.io/provider-id-holder";
/// In [`PROVIDER_ID_HOLDER`], this and a hash replace an owner whose name the object's namespace
/// must not learn.
const HIDDEN_OWNER_PREFIX: &str = "another:";
/// `TIME HASH`: proves when the host itself wrote [`PROVIDER_ID_HOLDER`], which anybody can copy or
/// forge.
pub const PROVIDER_ID_SEAL: &str = "capwasm.cluster.x-k8s.io/provider-id-seal";
/// The object that has taken over from this one.
pub const HANDED_OVER_TO: &str = "capwasm.cluster.x-k8s.io/handed-over-to";
pub const BACKEND: &str = "capwasm.cluster.x-k8s.io/backend";

/// The reason of a condition or an event about a copy, or about another object's resource.
pub const NOT_OWNER: &str = "NotOwner";

/// The annotations of an object that the host has confirmed as an owner.
pub struct OwnerRecord {
    /// The object owns whatever carries this mark.
    pub mark: Mark,
    /// The value of [`PROVIDER_ID_SEAL`], for a machine that has a provider ID.
    pub seal: Option<String>,
}

/// What an object's fields claim about the machine or other resource that it represents.
#[derive(Clone, Debug)]
pub struct OwnershipClaim {
    pub key: Key,
    /// The object's own mark or a copied one. If it has none, this is the mark that it would get.
    pub mark: Mark,
    pub is_marked: bool,
    pub provider_id: Option<String>,
    /// Whether the host has seen this provider ID on the object, and recorded its holder.
    is_recorded: bool,
    /// The hash of the holder, if [`PROVIDER_ID_HOLDER`] names a hidden one in another namespace.
    hidden_holder: Option<String>,
    seal: Option<String>,
    pub successor: Option<Key>,
    pub is_terminating: bool,
    /// Whether the object is being deleted and its plugin has finished with it.
    is_released: bool,
    is_provisioned: bool,
    backend: Option<String>,
    created: String,
}

impl OwnershipClaim {
    pub fn of(object: &Value, finalizer: Option<&str>) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let key = Key::new(text("namespace"), text("name"));
        let provider_id = provider_id(object);
        let holder = annotation(object, PROVIDER_ID_HOLDER)
            .and_then(|holder| holder.split_once(' '))
            .filter(|(_, id)| Some(*id) == provider_id)
            .map(|(holder, _)| holder);
        let hidden_holder = holder.and_then(|holder| holder.strip_prefix(HIDDEN_OWNER_PREFIX));
        let holder = holder.and_then(Mark::parse);
        let stored = annotation(object, MARK).and_then(Mark::parse);
        // When a move deletes an object, its machine stays, and a copy still must not take it.
        let is_terminating = is_terminating(object) && !is_annotated(object, DELETE_FOR_MOVE);
        let is_marked = stored.is_some();
        let is_recorded = holder.is_some();
        let mark = holder.filter(|holder| holder.owner != key).or(stored);
        Self {
            is_marked,
            is_recorded,
            hidden_holder: hidden_holder.map(Into::into),
            seal: annotation(object, PROVIDER_ID_SEAL).map(Into::into),
            mark: mark.unwrap_or_else(|| Mark::derive(key.clone(), text("uid"))),
            provider_id: provider_id.map(Into::into),
            successor: annotation(object, HANDED_OVER_TO).map(Key::parse),
            is_terminating,
            is_released: is_terminating && finalizer.is_none_or(|it| !has_finalizer(object, it)),
            is_provisioned: is_provisioned(object),
            backend: annotation(object, BACKEND).map(Into::into),
            created: text("creationTimestamp").into(),
            key,
        }
    }

    /// The fields whose change can change who holds a provider ID.
    pub fn fields() -> Projection {
        let paths: [&[&str]; 8] = [
            &["metadata", "annotations", PROVIDER_ID_SEAL],
            &["metadata", "annotations", MARK],
            &["metadata", "annotations", PROVIDER_ID_HOLDER],
            &["metadata", "annotations", BACKEND],
            &["metadata", "annotations", DELETE_FOR_MOVE],
            &["metadata", "deletionTimestamp"],
            &["metadata", "finalizers"],
            &["spec", "providerID"],
        ];
        Projection::new(paths.map(FieldPath::of))
    }

    /// Treats the provider ID as only staged, so that it ranks behind a stored one.
    pub fn rank_as_staged(&mut self) {
        self.seal = None;
        self.is_recorded = false;
        self.is_provisioned = false;
    }

    fn has_foreign_mark(&self) -> bool {
        self.mark.owner != self.key
    }

    /// Whether the object has another object's mark or provider ID without a handover. `seal_key`
    /// is the secret that goes into the host's hashes.
    pub fn is_copy(&self, handovers: &Handovers, seal_key: Option<&str>) -> bool {
        let is_handed_over = |hidden: &String| {
            let mut owners = handovers.predecessors(&self.key);
            owners.any(|owner| hash_owner(&owner, seal_key) == *hidden)
        };
        let hidden_holder = self.hidden_holder.as_ref();
        (self.has_foreign_mark() && !handovers.allow(&self.mark.owner, &self.key))
            || hidden_holder.is_some_and(|hidden| !is_handed_over(hidden))
    }

    /// Succeeds if the resource `what`, with the mark `found` and `provider_id`, is this object's.
    /// The provider ID counts only for a resource without a mark.
    pub fn check_proof(
        &self,
        what: &str,
        found: Option<&str>,
        provider_id: Option<&str>,
    ) -> CallResult<()> {
        let message = match found.map(str::trim).filter(|found| !found.is_empty()) {
            Some(found) if self.mark.is(found) => return Ok(()),
            Some(found) => match Mark::parse(found) {
                Some(mark) if mark.owner == self.key => format!(
                    "{what} belongs to an earlier {}, or to one in another management cluster, \
                     by its mark {mark}",
                    self.key
                ),
                Some(mark) if mark.owner.namespace == self.key.namespace => {
                    format!("{what} belongs to {}, by its mark {mark}", mark.owner)
                }
                Some(_) => format!("{what} belongs to another namespace, by its mark"),
                None => format!("{what} has another object's mark"),
            },
            None if provider_id.is_some() && provider_id == self.provider_id.as_deref() => {
                return Ok(());
            }
            None => format!("{what} has no mark, so somebody else has made it"),
        };
        Err(Code::NotOwner.because(message))
    }
}

fn hash_owner(owner: &Key, seal_key: Option<&str>) -> String {
    hash(&json!([seal_key, owner.to_string()]))
}

/// Keeps half of the digest, which prevents length extension.
fn hash(parts: &Value) -> String {
    Digest::of(parts.to_string().as_bytes()).hex()[..32].into()
}
