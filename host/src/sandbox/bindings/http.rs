//! Implements the WIT interface `http`.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::capwasm::plugin::http as wit;
use super::{Fallible, Guest, RequestResource, ResponseResource, millis, take};
use crate::sandbox::call::{Call, ClientCertificate, HttpRequest, Reply};

type Request = Resource<RequestResource>;
type Response = Resource<ResponseResource>;

fn header_size(header: &(String, String)) -> usize {
    size_of_val(header) + header.0.len() + header.1.len()
}

impl wit::Host for Guest {
    async fn send(&mut self, request: Request) -> Fallible<Response> {
        let call = Call::Http(self.remove_resource(request)?);
        let take = take!(Reply::Http(response) => response);
        let response = match self.try_call(call, take).await? {
            Ok(response) => response,
            Err(error) => return Ok(Err(error)),
        };
        let bytes = response.body.len() + response.headers.iter().map(header_size).sum::<usize>();
        Ok(Ok(self.add_resource(response, bytes)?))
    }
}

impl wit::HostRequest for Guest {
    async fn new(&mut self, method: String, url: String) -> Result<Request> {
        let bytes = method.len() + url.len();
        let request = HttpRequest {
            method,
            url,
            ..HttpRequest::default()
        };
        self.add_resource(request, bytes)
    }

    async fn add_header(&mut self, request: Request, name: String, value: String) -> Result<()> {
        let header = (name, value);
        let bytes = header_size(&header);
        self.update(&request, bytes, |request| request.headers.push(header))
    }

    async fn set_body(&mut self, request: Request, body: Vec<u8>) -> Result<()> {
        self.update(&request, body.len(), |request| request.body = body)
    }

    async fn set_timeout(&mut self, request: Request, timeout_ms: u64) -> Result<()> {
        let timeout = millis(timeout_ms);
        self.update(&request, 0, |request| request.timeout = Some(timeout))
    }

    async fn trust_ca(&mut self, request: Request, pem: String) -> Result<()> {
        self.update(&request, pem.len(), |request| {
            request.ca_pem = Some(pem);
            request.only_ca = false;
        })
    }

    async fn trust_only_ca(&mut self, request: Request, pem: String) -> Result<()> {
        self.update(&request, pem.len(), |request| {
            request.ca_pem = Some(pem);
            request.only_ca = true;
        })
    }

    async fn skip_tls_verification(&mut self, request: Request) -> Result<()> {
        self.update(&request, 0, |request| request.skip_tls_verification = true)
    }

    async fn set_client_certificate(
        &mut self,
        request: Request,
        chain_pem: String,
        key_pem: String,
    ) -> Result<()> {
        let bytes = chain_pem.len() + key_pem.len();
        let certificate = Some(ClientCertificate { chain_pem, key_pem });
        self.update(&request, bytes, |request| {
            request.client_certificate = certificate
        })
    }

    async fn set_server_name(&mut self, request: Request, name: String) -> Result<()> {
        self.update(&request, name.len(), |request| {
            request.server_name = Some(name)
        })
    }

    async fn pin_certificate(&mut self, request: Request, pin: String) -> Result<()> {
        self.update(&request, pin.len(), |request| {
            request.pinned_certificate = Some(pin)
        })
    }

    async fn drop(&mut self, request: Request) -> Result<()> {
        self.remove_resource(request).map(drop)
    }
}

impl wit::HostResponse for Guest {
    async fn status(&mut self, response: Response) -> Result<u16> {
        Ok(self.resource(&response)?.status)
    }

    async fn reason_phrase(&mut self, response: Response) -> Result<String> {
        Ok(self.resource(&response)?.reason_phrase.clone())
    }

    async fn headers(&mut self, response: Response) -> Result<Vec<(String, String)>> {
        Ok(self.resource(&response)?.headers.clone())
    }

    async fn body(&mut self, response: Response) -> Result<Vec<u8>> {
        Ok(self.resource(&response)?.body.clone())
    }

    async fn drop(&mut self, response: Response) -> Result<()> {
        self.remove_resource(response).map(drop)
    }
}
