//! Decides which of several objects with the same provider ID holds it.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde_json::json;

use super::{HIDDEN_OWNER_PREFIX, Handovers, Key, Mark, OwnershipClaim, hash, hash_owner};

/// Who holds a provider ID, as seen from one of the objects that have it.
pub enum IdHolder<'a> {
    This,
    /// The administrator has handed this object's mark to the one that holds the ID.
    Successor(&'a OwnershipClaim),
    /// The administrator lets this object take over from the one that holds the ID.
    Predecessor(&'a OwnershipClaim),
    /// Another object holds the ID, and there is no handover between the two.
    Unrelated(&'a OwnershipClaim),
}

impl OwnershipClaim {
    /// Finds the holder among this object and `others`, which must all have the same provider ID.
    pub fn id_holder<'a>(
        &self,
        others: &'a [Self],
        handovers: &Handovers,
        seal_key: Option<&str>,
    ) -> IdHolder<'a> {
        match self.outranked_by(others, handovers, seal_key) {
            None => IdHolder::This,
            Some(first)
                if first.mark == self.mark && handovers.allow(&self.mark.owner, &first.key) =>
            {
                IdHolder::Successor(first)
            }
            Some(first) if handovers.allow(&first.mark.owner, &self.key) => {
                IdHolder::Predecessor(first)
            }
            Some(first) => IdHolder::Unrelated(first),
        }
    }

    pub(super) fn outranked_by<'a>(
        &self,
        others: &'a [Self],
        handovers: &Handovers,
        seal_key: Option<&str>,
    ) -> Option<&'a Self> {
        let competes = |other: &&Self| {
            // Two installations of a backend may well give out the same ID.
            let backends = self.backend.as_ref().zip(other.backend.as_ref());
            let has_handed_over = self.has_foreign_mark() && other.key == self.mark.owner;
            other.key != self.key
                && backends.is_none_or(|(ours, theirs)| ours == theirs)
                && !(other.is_released || has_handed_over || other.is_copy(handovers, seal_key))
        };
        let competitors = others.iter().filter(competes);
        let first = competitors.min_by_key(|it| it.rank(seal_key));
        first.filter(|first| first.rank(seal_key) < self.rank(seal_key))
    }

    /// The lowest rank holds the ID. An ID is sealed only while no other object has a seal for it,
    /// so an earlier seal must have been restored. Age counts late, because an old object can be
    /// edited.
    fn rank(&self, seal_key: Option<&str>) -> (Reverse<Option<Timestamp>>, bool, bool, &str, &Key) {
        (
            Reverse(seal_key.and_then(|seal_key| self.sealed_at(seal_key, &self.mark))),
            !self.is_recorded,
            !self.is_provisioned,
            &self.created,
            &self.key,
        )
    }

    /// The holder annotation that gives this object's provider ID to `mark`.
    pub fn holder_record(&self, mark: &Mark) -> Option<String> {
        Some(format!("{mark} {}", self.provider_id.as_ref()?))
    }

    /// The holder annotation that gives the provider ID to `owner` without showing its name.
    pub fn hidden_record(&self, owner: &Key, seal_key: Option<&str>) -> Option<String> {
        let owner = hash_owner(owner, seal_key);
        let id = self.provider_id.as_ref()?;
        Some(format!("{HIDDEN_OWNER_PREFIX}{owner} {id}"))
    }

    /// The seal annotation that proves that this object holds its provider ID under `mark`.
    pub fn seal(&self, seal_key: &str, mark: &Mark, now: Timestamp) -> Option<String> {
        if self.sealed_at(seal_key, mark).is_some() {
            return self.seal.clone();
        }
        self.compute_seal(self.backend.as_deref(), seal_key, mark, now)
    }

    pub fn is_sealed(&self, seal_key: Option<&str>) -> bool {
        seal_key.is_some_and(|seal_key| self.sealed_at(seal_key, &self.mark).is_some())
    }

    /// The time of the seal, if it is genuine. A seal that was made without a backend was checked
    /// against the objects of all backends, so it stays valid for any.
    fn sealed_at(&self, seal_key: &str, mark: &Mark) -> Option<Timestamp> {
        let time = self.seal.as_ref()?.split_once(' ')?.0.parse().ok()?;
        let is_genuine = |backend| self.compute_seal(backend, seal_key, mark, time) == self.seal;
        (is_genuine(None) || is_genuine(self.backend.as_deref())).then_some(time)
    }

    fn compute_seal(
        &self,
        backend: Option<&str>,
        seal_key: &str,
        mark: &Mark,
        time: Timestamp,
    ) -> Option<String> {
        let record = self.holder_record(mark)?;
        let sealed = json!([seal_key, record, backend, time.to_string()]);
        Some(format!("{time} {}", hash(&sealed)))
    }
}
