//! A plugin's HTTP requests, checked by name and again by address.

use super::environment::Environment;
use super::host_state::HostState;
use crate::kube::error::{CallResult, Code};
use crate::reconcile::http::client::Prepared;
use crate::reconcile::http::origins::Unanswered;
use crate::sandbox::call::{HttpRequest, HttpResponse};

impl HostState {
    pub(super) async fn exchange(&mut self, request: HttpRequest) -> CallResult<HttpResponse> {
        self.hold_credentials().await?;
        // After a mere look, the records go with the subject's next write, which spares one.
        if !request.only_looks() {
            let stored = self.subject.store_records(&mut self.tracker).await;
            stored.map_err(|error| Code::NotSent.because(error.message))?;
        }
        let result = match &self.fixed_http_response {
            Some(response) => response.clone(),
            None => self.environment.send(request, &mut self.unanswered).await,
        };
        self.backend.note(&result);
        match &result {
            Ok(response) => self.metrics.http_call(Some(response.status)),
            Err(error) if matches!(error.code, Code::NotGranted | Code::Invalid) => {}
            Err(_) => self.metrics.http_call(None),
        }
        result
    }
}

impl Environment {
    /// The checks that need no network.
    pub fn check_request(&self, request: HttpRequest) -> CallResult<Prepared> {
        let request = Prepared::new(request)?;
        self.authority.check_origin(&request.origin)?;
        if request.skips_verification() {
            self.authority.check_insecure_tls(&request.origin)?;
        }
        Ok(request)
    }

    async fn send(
        &self,
        request: HttpRequest,
        unanswered: &mut Unanswered,
    ) -> CallResult<HttpResponse> {
        // Before resolving, because a DNS query can carry data out as well.
        let request = self.check_request(request)?;
        let addresses = request.resolve().await?;
        for &address in &addresses {
            self.authority.check_address(&request.origin, address)?;
        }
        self.origins
            .send(request, addresses, self.limits.body_size, unanswered)
            .await
    }
}
