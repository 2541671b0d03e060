//! Checks a plugin's HTTP requests against its grants, by origin and again by address.

use super::host_state::HostState;
use crate::kube::{CallResult, Code};
use crate::reconcile::http::client::Prepared;
use crate::reconcile::http::origins::Unanswered;
use crate::reconcile::revision::environment::Environment;
use crate::sandbox::{HttpRequest, HttpResponse};

impl HostState {
    /// Sends a request, after holding the Secrets that the pass has read for it.
    pub(super) async fn send_http(&mut self, request: HttpRequest) -> CallResult<HttpResponse> {
        self.hold_credentials().await?;
        // For a GET or HEAD, the host's annotations wait for the subject's next write.
        let is_read_only = request.is_read_only();
        if !is_read_only {
            let stored = self.subject.store_records(&mut self.tracker).await;
            stored.map_err(|error| Code::NotSent.because(error.message))?;
        }
        let result = match &self.fixed_http_response {
            Some(response) => response.clone(),
            None => self.environment.send(request, &mut self.unanswered).await,
        };
        self.backend.note(&result);
        match &result {
            Ok(response) => self
                .operation
                .note_request(is_read_only, Some(response.status)),
            Err(error) if matches!(error.code, Code::UnknownOutcome | Code::TooLarge) => {
                self.operation.note_request(is_read_only, None);
            }
            Err(_) => {}
        }
        match &result {
            Ok(response) => self.metrics.http_call(Some(response.status)),
            Err(error) if matches!(error.code, Code::NotGranted | Code::Invalid) => {}
            Err(_) => self.metrics.http_call(None),
        }
        result
    }
}

impl Environment {
    /// Makes the checks that need no network.
    pub fn check_request(&self, request: HttpRequest) -> CallResult<Prepared> {
        let request = Prepared::new(request)?;
        self.authorizer.check_origin(&request.origin)?;
        // A proxy at a granted origin may choose the server by this name.
        if let Some(origin) = request.server_name_origin() {
            self.authorizer.check_server_name(&origin)?;
        }
        if request.skips_verification() {
            self.authorizer.check_insecure_tls(&request.origin)?;
        }
        Ok(request)
    }

    async fn send(
        &self,
        request: HttpRequest,
        unanswered: &mut Unanswered,
    ) -> CallResult<HttpResponse> {
        // This comes before resolving, because a DNS query can carry data out as well.
        let request = self.check_request(request)?;
        let addresses = request.resolve().await?;
        for &address in &addresses {
            self.authorizer.check_address(&request.origin, address)?;
        }
        self.origins
            .send(request, addresses, self.limits.body_size, unanswered)
            .await
    }
}
