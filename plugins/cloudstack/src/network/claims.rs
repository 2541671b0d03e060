//! The record that a thing is ours although no tag says so.
//!
//! A thing cannot be tagged in the call that makes it, and an address loses its tags before
//! it is released. In between, an annotation *claims* it. A network or a VPC is claimed when it
//! is found with the object's mark. An address has no room for one, and is claimed beforehand.

use std::time::Duration;

use capwasm_sdk::kube::Metadata;
use capwasm_sdk::{Result, runtime, secs};

use super::Work;
use super::tags::{Sort, Thing};
use crate::cloud::items;
use crate::mark;

/// Names the one thing that is claimed, as in `Network a`.
const CLAIM: &str = "cloudstack.capwasm.cluster.x-k8s.io/untagged";
/// How long the memo vouches for a claim. A deletion that is refused renews it with each try.
const REMEMBERED_FOR: Duration = secs(24 * 60 * 60);
/// How long after a thing was made a claim is believed without that, as after a restart.
const BELIEVED_FOR: Duration = secs(60 * 60);

/// The name of the claimed thing, if it is of this sort.
pub fn claimed(object: &Metadata, sort: Sort) -> Option<&str> {
    let (type_, name) = object.annotations.get(CLAIM)?.split_once(' ')?;
    (type_ == sort.resource_type()).then_some(name)
}

impl Work<'_> {
    /// `id` is the ID of a network or a VPC, or the IP address of an address.
    pub fn claim(&mut self, thing: Thing, id: &str) {
        let claim = format!("{} {}", thing.sort.resource_type(), thing.name);
        (self.object.metadata.annotations).insert(CLAIM.to_owned(), claim);
        runtime::memo_set(&self.claim_key(), id.as_bytes(), REMEMBERED_FOR);
    }

    pub fn claims(&self, thing: Thing) -> bool {
        claimed(&self.object.metadata, thing.sort) == Some(thing.name)
    }

    pub fn drop_claim(&mut self, thing: Thing) {
        if self.claims(thing) {
            self.object.metadata.annotations.remove(CLAIM);
            runtime::memo_set(&self.claim_key(), &[], Duration::ZERO);
        }
    }

    /// Drops a claim that may be forged, since it would have a hand-made thing deleted with keys
    /// that its author does not hold. `description` and `made` are as CloudStack lists them.
    pub fn vet_claim(
        &mut self,
        thing: Thing,
        id: &str,
        description: &str,
        made: &str,
    ) -> Result<()> {
        if !self.cloud.has_borrowed_keys || !self.claims(thing) {
            return Ok(());
        }
        let is_remembered = runtime::memo_get(&self.claim_key()).as_deref() == Some(id.as_bytes());
        let is_new = items::parse_time(made).is_some_and(|made| {
            items::is_younger_than(&self.object.metadata, made)
                && runtime::now() < made + BELIEVED_FOR
        });
        if !is_remembered && !is_new && description != mark::description()? {
            self.drop_claim(thing);
        }
        Ok(())
    }

    fn claim_key(&self) -> String {
        let (fingerprint, uid) = (&self.cloud.fingerprint, &self.object.metadata.uid);
        format!("claim/{fingerprint}/{uid}")
    }
}
