//! Giving back what a provider made and no other cluster uses.

use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Done, Error, Gone, Progress, Result, Subject, ready};

use super::tags::{Sort, Thing};
use super::{Work, claims};
use crate::cloud::items::PublicAddress;
use crate::cloud::{Call, failure};
use crate::kinds::IsolatedNetwork;
use crate::names::CREATED_TAG;
use crate::{backend, journal};

/// Whether it never got as far as the cloud, and so can go without working credentials.
pub fn is_untouched(object: &Subject<IsolatedNetwork>) -> bool {
    let is_claimed = |sort| claims::claimed(&object.metadata, sort).is_some();
    object.spec.id.is_empty()
        && object.spec.vpc().is_none_or(|vpc| vpc.id.is_empty())
        && ![Sort::Vpc, Sort::Network].into_iter().any(is_claimed)
        && !journal::has_entry(object)
}

impl Work<'_> {
    pub fn tear_down(&mut self) -> Result<Progress<Gone>> {
        // This fails while every list is wrongly empty, and so does the check at the end. The
        // answers between the two decide what is left behind.
        self.cloud.current_owner()?;
        let vpc = self.find_vpc()?;
        let vpc_spec = self.object.spec.vpc().cloned();
        // A tier's name means nothing without its VPC.
        let lacks_vpc = vpc_spec.is_some() && vpc.is_none() && self.object.spec.id.is_empty();
        let network = if lacks_vpc {
            None
        } else {
            self.find_network()?
        };

        if let Some(network) = network {
            let address = self.find_address(&network)?;
            if self.is_twin(&network, address.as_ref())? {
                let message = format!(
                    "network {} and its address stay in CloudStack, since another cluster's \
                     objects or VMs use them under the same tag",
                    network.name
                );
                runtime::event(EventType::Warning, "LeftAlone", &message);
                return Ok(Done(Gone));
            }
            match address {
                Some(address) => ready!(self.release(&address)?),
                None => ready!(self.await_absence(Sort::Address)?),
            }
            let name = self.object.spec.name.clone();
            let thing = Thing::network(&name);
            ready!((self.delete(thing, &network.id, "deleteNetwork")).map_err(with_hint)?);
        } else {
            ready!(self.await_absence(Sort::Network)?);
        }
        match vpc.zip(vpc_spec) {
            // The cluster has one tag on it, for all its tiers.
            Some((vpc, _)) if self.is_still_needed(&vpc.id)? => {}
            Some((vpc, spec)) => ready!(self.delete(Thing::vpc(&spec), &vpc.id, "deleteVPC")?),
            None => ready!(self.await_absence(Sort::Vpc)?),
        }
        backend::confirm(&self.object.metadata, self.cloud)?;
        Ok(Done(Gone))
    }

    fn is_still_needed(&self, vpc_id: &str) -> Result<bool> {
        Ok(self.siblings()?.iter().any(|other| {
            !other.metadata.is_deleting() && other.spec.vpc().is_some_and(|vpc| vpc.id == vpc_id)
        }))
    }

    /// For a thing that is not there: waits while the call that makes it may yet do so.
    fn await_absence(&mut self, sort: Sort) -> Result<Progress> {
        let spec = &self.object.spec;
        let name = match sort {
            Sort::Vpc => spec.vpc().map(|vpc| &*vpc.name),
            Sort::Network => Some(&*spec.name),
            Sort::Address => claims::claimed(&self.object.metadata, sort),
        };
        if let Some(name) = name.map(str::to_owned) {
            let thing = Thing::new(sort, &name);
            if self.journal.tried(&thing.creation()) {
                ready!(self.journal.certain()?);
            }
            self.drop_claim(thing);
        }
        Ok(Done(()))
    }

    /// Takes the cluster's tag off, and says whether the thing is then ours to remove.
    fn leave(&mut self, thing: Thing, id: &str) -> Result<Progress<bool>> {
        let tags = self.tags(thing, id)?;
        if tags.clusters().next().is_some() {
            if let Some(own) = self.cluster_tag(&tags)?.filter(|own| tags.has(own)) {
                return self.untag(thing, id, &own);
            }
            self.drop_claim(thing);
            return Ok(Done(false));
        }
        Ok(Done(tags.has(CREATED_TAG) || self.claims(thing)))
    }

    fn release(&mut self, address: &PublicAddress) -> Result<Progress> {
        let (thing, id) = (Thing::address(&address.ipaddress), &address.id);
        if !ready!(self.leave(thing, id)?) || self.serves_another(address)? {
            return Ok(Done(()));
        }
        // Its tags would outlast the release, and mislead the next holder.
        if self.tags(thing, id)?.has(CREATED_TAG) {
            self.claim(thing, &address.ipaddress);
            self.object.save()?;
            return self.untag(thing, id, CREATED_TAG);
        }
        if address.issourcenat {
            // It goes with the network.
            self.drop_claim(thing);
            return Ok(Done(()));
        }
        let call = Call::new("disassociateIpAddress").with("id", id);
        (self.journal).change(self.object, &format!("release {thing}"), &call)
    }

    fn delete(&mut self, thing: Thing, id: &str, command: &'static str) -> Result<Progress> {
        if !ready!(self.leave(thing, id)?) {
            return Ok(Done(()));
        }
        // A VPC loses its tags even when its deletion is refused.
        self.claim(thing, id);
        self.object.save()?;
        let call = Call::new(command).with("id", id);
        (self.journal).change(self.object, &format!("delete {thing}"), &call)
    }
}

/// The server does not say why it keeps a network, and a plain user cannot see the VMs.
fn with_hint(error: Error) -> Error {
    match error.status() == Some(530) && failure::says(&error, "deleteNetwork") {
        true => error.context("VMs that are destroyed but not expunged may hold the network"),
        false => error,
    }
}
