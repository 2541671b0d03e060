//! A plugin's HTTP requests, checked by name and again by address.

use super::live::Environment;
use crate::clients::http::Prepared;
use crate::model::call::{HttpRequest, HttpResponse};
use crate::model::error::CallResult;

impl Environment {
    pub(super) async fn send(&self, request: HttpRequest) -> CallResult<HttpResponse> {
        let request = Prepared::new(request)?;
        // Before resolving, because a DNS query can carry data out as well.
        self.authority.check_origin(&request.origin)?;
        if request.skips_verification() {
            self.authority.check_insecure_tls(&request.origin)?;
        }
        let addresses = request.resolve().await?;
        for &address in &addresses {
            self.authority.check_address(&request.origin, address)?;
        }
        self.http
            .send(request, addresses, self.limits.body_size)
            .await
    }
}
