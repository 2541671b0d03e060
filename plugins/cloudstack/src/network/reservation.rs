//! Gives an account its reserved address back. CloudStack frees such an address when it is
//! released.

use capwasm_sdk::kube::{Api, Object};
use capwasm_sdk::{Done, Progress, Result};

use super::NetworkPass;
use crate::cloud::response_types::PublicAddress;
use crate::kinds::IsolatedNetwork;
use crate::{jobs, mark};

/// This annotation holds the IP of an address that was reserved before the network got it.
const RESERVED: &str = "cloudstack.capwasm.cluster.x-k8s.io/reserved";

impl NetworkPass<'_> {
    pub fn is_reserved_for_us(&self, address: &PublicAddress) -> bool {
        address.state == "Reserved" && self.cloud.identity.owns(&address.owner)
    }

    pub fn record_reservation(&mut self, address: &PublicAddress) {
        if self.is_reserved_for_us(address) {
            let annotations = &mut self.object.metadata.annotations;
            annotations.insert(RESERVED.to_owned(), address.ipaddress.clone());
        }
    }

    /// Copies the record from another cluster that uses the address, since that one may go first.
    pub fn inherit_reservation(&mut self, address: &PublicAddress) -> Result<()> {
        let has_record = |object: &Object<IsolatedNetwork>| {
            object.metadata.annotations.get(RESERVED) == Some(&address.ipaddress)
        };
        if has_record(self.object) {
            return Ok(());
        }
        // An object on another network names the address only as an earlier holder.
        let users = Api::new()
            .field("status.publicIPID", &*address.id)
            .field("spec.id", &*self.object.spec.id);
        if mark::with_other_marks(users)?.iter().any(has_record) {
            let annotations = &mut self.object.metadata.annotations;
            annotations.insert(RESERVED.to_owned(), address.ipaddress.clone());
        }
        Ok(())
    }

    /// Reserves the recorded address again if it has become free.
    pub fn restore_reservation(&self) -> Result<Progress> {
        let Some(ip) = self.object.metadata.annotations.get(RESERVED) else {
            return Ok(Done(()));
        };
        let Some(address) = self.address_named(ip)?.filter(PublicAddress::is_free) else {
            return Ok(Done(()));
        };
        let call = self.cloud.call("reserveIpAddress").with("id", address.id);
        let reserved = self.cloud.session.change(&call).map(|_| Done(()));
        jobs::if_allowed(&format!("reserve address {ip} again"), reserved)
    }
}
