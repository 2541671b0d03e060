//! Gets an address for the subject from Cluster API's IPAM, within the plugin's grants.

use serde_json::Value;

use super::host_state::HostState;
use super::target::parse_argument;
use crate::capi::CoreKind;
use crate::capi::provider_results::is_provisioned;
use crate::capi::rules::address_claim::{
    ADDRESS, AddressRequest, CLAIM, GROUP, adoption, allocation,
};
use crate::kube::metadata::provider_id;
use crate::kube::{CallResult, Freshness};
use crate::sandbox::{Query, Reply};

impl HostState {
    pub(super) async fn claim_address(&mut self, request: &str) -> CallResult<Reply> {
        let request: AddressRequest = parse_argument("the request for an address", request)?;
        let subject = self.subject.staged.base().clone();
        let Some(claim) = self.own_claim(&request, &subject).await? else {
            return Ok(Reply::Nothing);
        };
        let name = request.address_name(&claim, &subject);
        let address = Query {
            fields: vec!["spec".into()],
            ..query(ADDRESS, name.map_err(|stop| self.stopped(stop))?)
        };
        let address = self.get(address).await?.objects().pop();
        let allocation = allocation(&claim, address.as_ref()).map_err(|stop| self.stopped(stop))?;
        Ok(Reply::Json(allocation.to_string()))
    }

    /// Reads the claim, and creates or adopts it if necessary.
    async fn own_claim(
        &mut self,
        request: &AddressRequest,
        subject: &Value,
    ) -> CallResult<Option<Value>> {
        let query = query(CLAIM, request.claim_name(subject));
        let written = if let Some(claim) = self.get(query.clone()).await?.objects().pop() {
            let Some(patch) = adoption(&claim, subject) else {
                return Ok(Some(claim));
            };
            self.patch(query, &patch.to_string()).await?
        } else {
            let new = request.new_claim(subject, self.has_booted().await?);
            let Some(new) = new.map_err(|stop| self.stopped(stop))? else {
                return Ok(None);
            };
            self.create(query, &new.to_string()).await?
        };
        Ok(written.objects().pop())
    }

    /// A restore loses the status, but the Machine keeps the ID that it copied from a ready machine.
    async fn has_booted(&mut self) -> CallResult<bool> {
        let context = &self.context;
        let fields = ["spec.providerID"];
        let machine = context.read(
            &mut self.tracker,
            CoreKind::Machine,
            &fields,
            Freshness::Cached,
        );
        let machine = machine.await?.unwrap_or_default();
        Ok(provider_id(&machine).is_some() || is_provisioned(self.subject.staged.base()))
    }
}

fn query(kind: &str, name: &str) -> Query {
    Query {
        group: GROUP.into(),
        kind: kind.into(),
        name: Some(name.into()),
        ..Query::default()
    }
}
