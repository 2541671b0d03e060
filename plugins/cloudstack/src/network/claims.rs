//! Records that the provider created a resource while no tag says so.
//!
//! A resource cannot be tagged in the call that creates it, and an address loses its tags before it
//! is released. In between, an annotation *claims* it. A network or a VPC is claimed when it is
//! found with the object's mark. An address or a firewall rule cannot hold a mark, so it is claimed
//! before the call.

use std::time::Duration;

use capwasm_sdk::kube::Metadata;
use capwasm_sdk::{Result, runtime, secs};

use super::NetworkPass;
use super::tags::{ResourceKind, ResourceName};
use crate::cloud::response_types;
use crate::mark;

/// This annotation names the one claimed resource, as in `Network a`.
const CLAIM: &str = "cloudstack.capwasm.cluster.x-k8s.io/untagged";
/// This annotation does the same for a rule, whose claim must outlast those of a deletion.
const RULE_CLAIM: &str = "cloudstack.capwasm.cluster.x-k8s.io/untagged-rule";
/// How long the memo confirms a claim. Each retry of a refused deletion renews it.
const CLAIM_MEMO_TTL: Duration = secs(24 * 60 * 60);
/// How long after a resource's creation a claim is trusted without the memo, as after a restart.
const MAX_UNCONFIRMED_CLAIM_AGE: Duration = secs(60 * 60);

fn annotation(kind: ResourceKind) -> &'static str {
    match kind {
        ResourceKind::Rule => RULE_CLAIM,
        _ => CLAIM,
    }
}

/// Returns the name of the claimed resource, if it is of this type.
pub fn claimed(object: &Metadata, kind: ResourceKind) -> Option<&str> {
    let (type_, name) = object.annotations.get(annotation(kind))?.split_once(' ')?;
    (type_ == kind.resource_type()).then_some(name)
}

impl NetworkPass<'_> {
    /// Claims a resource. `id` is the ID of a network or a VPC, or else the resource's name.
    pub fn claim(&mut self, resource: &ResourceName, id: &str) {
        let claim = format!("{} {}", resource.kind.resource_type(), resource.name);
        let annotations = &mut self.object.metadata.annotations;
        annotations.insert(annotation(resource.kind).to_owned(), claim);
        runtime::memo_set(
            &self.claim_key(resource.kind),
            id.as_bytes(),
            CLAIM_MEMO_TTL,
        );
    }

    pub fn claims(&self, resource: &ResourceName) -> bool {
        claimed(&self.object.metadata, resource.kind) == Some(&resource.name)
    }

    pub fn drop_claim(&mut self, kind: ResourceKind) {
        if claimed(&self.object.metadata, kind).is_some() {
            self.object.metadata.annotations.remove(annotation(kind));
            runtime::memo_set(&self.claim_key(kind), &[], Duration::ZERO);
        }
    }

    pub fn drop_claim_on(&mut self, resource: &ResourceName) {
        if self.claims(resource) {
            self.drop_claim(resource.kind);
        }
    }

    /// Drops the claim on a rule whose creation has failed. A rule for the same traffic that
    /// appears later belongs to someone else.
    pub fn drop_claim_on_failed_rule(&mut self) {
        let rule = claimed(&self.object.metadata, ResourceKind::Rule).map(ResourceName::rule);
        if rule.is_some_and(|rule| self.last.failed(&rule.creation())) {
            self.drop_claim(ResourceKind::Rule);
        }
    }

    /// Drops a claim that may be forged. Such a claim would delete a manually created resource with
    /// keys that its author does not hold. `description` and `created` are as CloudStack lists
    /// them.
    pub fn drop_claim_if_forged(
        &mut self,
        resource: &ResourceName,
        id: &str,
        description: &str,
        created: &str,
    ) -> Result<()> {
        if !self.cloud.has_borrowed_keys || !self.claims(resource) {
            return Ok(());
        }
        let is_remembered =
            runtime::memo_get(&self.claim_key(resource.kind)).as_deref() == Some(id.as_bytes());
        let is_new = response_types::parse_time(created).is_some_and(|created| {
            response_types::existed_at(&self.object.metadata, created)
                && runtime::now() < created + MAX_UNCONFIRMED_CLAIM_AGE
        });
        if !is_remembered && !is_new && description != mark::description()? {
            self.drop_claim(resource.kind);
        }
        Ok(())
    }

    fn claim_key(&self, kind: ResourceKind) -> String {
        let uid = &self.object.metadata.uid;
        format!("{}/{}/{uid}", annotation(kind), self.cloud.fingerprint)
    }
}
