//! A plugin's HTTP requests, checked by name and again by address.

use super::environment::Environment;
use crate::clients::http::Prepared;
use crate::model::call::{HttpRequest, HttpResponse};
use crate::model::error::CallResult;

impl Environment {
    /// The checks that need no network.
    pub(super) fn vet(&self, request: HttpRequest) -> CallResult<Prepared> {
        let request = Prepared::new(request)?;
        self.authority.check_origin(&request.origin)?;
        if request.skips_verification() {
            self.authority.check_insecure_tls(&request.origin)?;
        }
        Ok(request)
    }

    pub(super) async fn send(&self, request: HttpRequest) -> CallResult<HttpResponse> {
        // Before resolving, because a DNS query can carry data out as well.
        let request = self.vet(request)?;
        let addresses = request.resolve().await?;
        for &address in &addresses {
            self.authority.check_address(&request.origin, address)?;
        }
        self.http
            .send(request, addresses, self.limits.body_size)
            .await
    }
}
