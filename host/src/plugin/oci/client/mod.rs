//! One repository of an OCI registry, through the distribution API.
//!
//! The crate `oci-client` reads manifests, tokens and errors whole, however long they are,
//! and follows redirects to any address. It would also add reqwest to every build.

mod auth;
mod transport;

use std::time::Duration;

use serde_json::Value;
use url::Url;

use self::transport::{Authorization, Request, Transport};
use super::login::Login;
use super::reference::Reference;
use crate::reconcile::http::tls::Trust;
use crate::sandbox::HttpResponse;
use crate::util::text::shorten;
use crate::util::{Digest, Redactor, Size};

/// A blob gets the time that it takes at [`MIN_BYTES_PER_SECOND`] on top of this.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: usize = 100 * 1024;

/// Why a request to a registry failed. The message holds no credentials.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Other credentials might help.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Failed(String),
}

type Result<T> = std::result::Result<T, Error>;

/// How to reach a registry.
pub struct Access {
    pub login: Option<Login>,
    pub ca: Option<String>,
    pub plain_http: bool,
}

pub enum Intent {
    Pull,
    Push,
}

pub struct Repository {
    transport: Transport,
    scope: String,
    login: Option<Login>,
    /// The answer to the registry's last challenge.
    authorization: Option<Authorization>,
    redactor: Redactor,
}

/// Whether [`Access::ca`] could be this text.
pub fn is_ca(pem: &str) -> bool {
    Trust::Authorities(Some(pem.into())).config().is_ok()
}

/// Reads a file of PEM certificates, for [`Access::ca`].
pub fn read_ca(path: &str) -> std::result::Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let text = String::from_utf8_lossy(&bytes);
    // `pack` would copy it into a ConfigMap.
    if text.contains("PRIVATE KEY-----") {
        return Err("it holds a private key; give the certificates alone".into());
    }
    if !is_ca(&text) {
        return Err("it is not a set of PEM certificates".into());
    }
    let lines = text.trim_start_matches('\u{feff}').trim().lines();
    Ok(lines.flat_map(|line| [line.trim(), "\n"]).collect())
}

impl Repository {
    pub fn new(reference: &Reference, access: Access, intent: Intent) -> Self {
        let actions = match intent {
            Intent::Pull => "pull",
            Intent::Push => "pull,push",
        };
        let mut redactor = Redactor::default();
        if let Some(login) = &access.login {
            redactor.learn(login.secret().as_bytes());
        }
        Self {
            transport: Transport::new(reference.url(access.plain_http), access.ca),
            scope: format!("repository:{}:{actions}", reference.repository),
            login: access.login,
            authorization: None,
            redactor,
        }
    }

    /// Returns what the registry sends for this digest, unverified.
    pub async fn manifest(&mut self, digest: &Digest, media_types: &[&str]) -> Result<Vec<u8>> {
        let request = Request::new("GET", self.at(&format!("manifests/{digest}")));
        let request = request.with_header("accept", &media_types.join(", "));
        Ok(self.send_checked("the manifest", request).await?.body)
    }

    /// Returns what the registry sends for this digest, unverified. It may be somewhat over `size`.
    pub async fn blob(&mut self, digest: &Digest, size: Size) -> Result<Vec<u8>> {
        let request = Request::new("GET", self.at(&format!("blobs/{digest}")));
        let request = request.expecting(size);
        Ok(self.send_checked("the layer", request).await?.body)
    }

    /// Uploads a blob, unless the repository has it.
    pub async fn put_blob(&mut self, blob: &[u8]) -> Result<()> {
        let digest = Digest::of(blob);
        let probe = Request::new("HEAD", self.at(&format!("blobs/{digest}")));
        if self.send(probe).await?.status == 200 {
            return Ok(());
        }
        let uploads = self.at("blobs/uploads/");
        let begin = Request::new("POST", uploads.clone());
        let begun = self.send_checked("an upload", begin).await?;
        let mut url = transport::location(&uploads, &begun)?;
        url.query_pairs_mut()
            .append_pair("digest", &digest.to_string());
        let upload = Request::new("PUT", url).with_body("application/octet-stream", blob);
        self.send_checked("an upload", upload).await.map(drop)
    }

    /// `name` is a tag, or the manifest's digest.
    pub async fn put_manifest(&mut self, name: &str, media_type: &str, body: &[u8]) -> Result<()> {
        let request = Request::new("PUT", self.at(&format!("manifests/{name}")));
        let request = request.with_body(media_type, body);
        self.send_checked("the manifest", request).await.map(drop)
    }

    fn at(&self, path: &str) -> Url {
        let url = self.transport.registry.join(path);
        url.expect("the path is a relative one")
    }

    async fn send_checked(&mut self, what: &str, request: Request<'_>) -> Result<HttpResponse> {
        let response = self.send(request).await?;
        self.check_status(what, response)
    }

    /// Sends the request, and once more after a challenge, as when a token has expired.
    async fn send(&mut self, request: Request<'_>) -> Result<HttpResponse> {
        let time = REQUEST_TIMEOUT
            + Duration::from_secs((request.known_size() / MIN_BYTES_PER_SECOND) as u64);
        let exchange = async {
            let authorization = self.authorization.as_ref();
            let response = self.transport.send(&request, authorization).await?;
            if response.status != 401 || !self.authorize(&response).await? {
                return Ok(response);
            }
            let authorization = self.authorization.as_ref();
            self.transport.send(&request, authorization).await
        };
        let answer = tokio::time::timeout(time, exchange).await;
        answer.map_err(|_| Error::Failed(format!("no whole answer came within {time:?}")))?
    }

    /// Passes a success through, and turns any other answer into an error.
    fn check_status(&self, what: &str, response: HttpResponse) -> Result<HttpResponse> {
        let status = response.status;
        if (200..300).contains(&status) {
            return Ok(response);
        }
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let detail = body["errors"][0]["message"].as_str();
        let detail = self.quote(detail.unwrap_or(&response.reason_phrase));
        let message = format!("the request for {what} got {status} ({detail})");
        Err(match (status, &self.login) {
            (401 | 403, None) => Error::Denied(format!("{message}; no credentials were given")),
            (401 | 403, Some(_)) => Error::Denied(format!("{message}; check the credentials")),
            _ => Error::Failed(message),
        })
    }

    /// Makes a registry's text safe to show in a log or a terminal.
    fn quote(&self, text: &str) -> String {
        let text = self.redactor.clean(text.into());
        shorten(text.replace(char::is_control, " "), 200)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_registry_says_is_quoted_without_credentials_or_control_characters() {
        let access = Access {
            login: Some(Login::IdentityToken("hunter2".into())),
            ca: None,
            plain_http: false,
        };
        let repository = Repository::new(&"a.example/b".parse().unwrap(), access, Intent::Pull);
        let detail = format!("hunter2\nis wrong{}", "!".repeat(9000));
        let response = HttpResponse {
            status: 403,
            reason_phrase: "Forbidden".into(),
            headers: Vec::new(),
            body: json!({"errors": [{"message": detail}]}).to_string().into(),
        };
        let Err(Error::Denied(message)) = repository.check_status("it", response) else {
            panic!("403 is a denial");
        };
        assert!(message.contains("403 ([secret] is wrong!") && message.len() < 300);
    }
}
