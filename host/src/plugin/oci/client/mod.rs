//! One repository of an OCI registry, through the distribution API.
//!
//! The crate `oci-client` reads manifests, tokens and errors whole, however long they are,
//! and follows redirects to any address. It would also add reqwest to every build.

mod transport;

use std::time::Duration;

use http_auth::{ChallengeParser, ChallengeRef};
use serde_json::Value;
use url::Url;

pub use self::transport::Transport;
use self::transport::{Authorization, Request};
use super::login::Login;
use super::reference::Reference;
use crate::plugin::error::{LoadError, Reason, Retry};
use crate::reconcile::http::tls::Trust;
use crate::sandbox::HttpResponse;
use crate::util::text::shorten;
use crate::util::{Digest, Redactor, Size};

/// A blob gets the time that it takes at [`MIN_BYTES_PER_SECOND`] on top of this.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BYTES_PER_SECOND: usize = 100 * 1024;
/// A registry that asks for a longer pause, or more often, fails the request.
const MAX_PAUSE: Duration = Duration::from_secs(30);
const MAX_PAUSES: usize = 3;

/// An error's message holds no credentials. Its reason is `PullDenied` if others might help.
type Result<T, E = LoadError> = std::result::Result<T, E>;

pub struct Repository {
    transport: Transport,
    scope: String,
    login: Option<Login>,
    /// The answer to the registry's last challenge.
    authorization: Option<Authorization>,
    redactor: Redactor,
}

fn failed(message: impl Into<String>) -> LoadError {
    Reason::PullFailed.because(message).retry_seldom()
}

/// Whether a [`Transport`] could trust this text as its CA.
pub fn is_ca(pem: &str) -> bool {
    Trust::Authorities(Some(pem.into()))
        .config_builder()
        .is_ok()
}

/// Reads a file of PEM certificates, for a [`Transport`] to trust.
pub fn read_ca(path: &str) -> Result<String, String> {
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
    /// `actions` are what a token is asked for: `pull` or `pull,push`.
    pub fn new(
        reference: &Reference,
        transport: Transport,
        login: Option<Login>,
        actions: &str,
    ) -> Self {
        let mut redactor = Redactor::default();
        if let Some(login) = &login {
            redactor.learn(login.secret().as_bytes());
        }
        Self {
            transport,
            scope: format!("repository:{}:{actions}", reference.repository),
            login,
            authorization: None,
            redactor,
        }
    }

    /// Returns what the registry sends for this digest, unverified.
    pub async fn manifest(&mut self, digest: &Digest, media_types: &[&str]) -> Result<Vec<u8>> {
        let mut request = Request::new("GET", self.at(&format!("manifests/{digest}")));
        let accept = ("accept".into(), media_types.join(", "));
        request.headers.push(accept);
        Ok(self.send_checked("the manifest", request).await?.body)
    }

    /// Returns what the registry sends for this digest, unverified. It may be somewhat over `size`.
    pub async fn blob(&mut self, digest: &Digest, size: Size) -> Result<Vec<u8>> {
        let mut request = Request::new("GET", self.at(&format!("blobs/{digest}")));
        request.expected = size;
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

    /// Sends the request, and again after each short pause that a server asks for.
    async fn send(&mut self, request: Request<'_>) -> Result<HttpResponse> {
        for _ in 0..MAX_PAUSES {
            match self.exchange(&request).await {
                Err(LoadError {
                    retry: Retry::After(pause),
                    ..
                }) if pause <= MAX_PAUSE => {
                    tokio::time::sleep(pause).await;
                }
                result => return result,
            }
        }
        self.exchange(&request).await
    }

    /// Sends the request, and once more after a challenge, as when a token has expired.
    async fn exchange(&mut self, request: &Request<'_>) -> Result<HttpResponse> {
        let known_size = request.body.len() + request.expected.0;
        let time =
            REQUEST_TIMEOUT + Duration::from_secs((known_size / MIN_BYTES_PER_SECOND) as u64);
        let exchange = async {
            let authorization = self.authorization.as_ref();
            let response = self.transport.send(request, authorization).await?;
            if response.status != 401 || !self.authorize(&response).await? {
                return Ok(response);
            }
            let authorization = self.authorization.as_ref();
            self.transport.send(request, authorization).await
        };
        let answer = tokio::time::timeout(time, exchange).await;
        answer.map_err(|_| failed(format!("no whole answer came within {time:?}")))?
    }

    /// Answers a challenge, with a password or with a token from the token service. Returns
    /// whether there is anything new to try the request with.
    async fn authorize(&mut self, response: &HttpResponse) -> Result<bool> {
        let challenges: Vec<_> = response
            .header("www-authenticate")
            .flat_map(|header| ChallengeParser::new(header).map_while(|parsed| parsed.ok()))
            .collect();
        let offered = |scheme| {
            let mut challenges = challenges.iter();
            challenges.find(|it| it.scheme.eq_ignore_ascii_case(scheme))
        };
        let (scheme, credentials) = match (offered("Bearer"), offered("Basic"), self.basic()) {
            (Some(challenge), ..) => ("Bearer", self.token(challenge).await?),
            (None, Some(_), Some(basic)) => ("Basic", basic),
            _ => return Ok(false),
        };
        self.redactor.learn(credentials.as_bytes());
        let registry = &self.transport.registry;
        let answer = Some(Authorization::new(registry, scheme, &credentials));
        Ok(std::mem::replace(&mut self.authorization, answer) != self.authorization)
    }

    fn basic(&mut self) -> Option<String> {
        let basic = self.login.as_ref()?.basic()?;
        self.redactor.learn(basic.as_bytes());
        Some(basic)
    }

    /// Without a login it asks anonymously, which is enough for a public repository.
    async fn token(&mut self, challenge: &ChallengeRef<'_>) -> Result<String> {
        let parameter = |name: &str| {
            let mut parameters = challenge.params.iter();
            let (_, value) = parameters.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
            Some(value.to_unescaped())
        };
        let mut realm = parameter("realm")
            .and_then(|realm| Url::parse(&realm).ok())
            .ok_or_else(|| failed("the registry names no token service"))?;
        let mut fields = vec![("scope", self.scope.clone())];
        fields.extend(parameter("service").map(|service| ("service", service)));

        let basic = self.basic();
        let basic = basic.map(|basic| Authorization::new(&realm, "Basic", &basic));
        let form;
        let request = if let Some(Login::IdentityToken(token)) = &self.login {
            form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .append_pair("client_id", "capwasm")
                .append_pair("grant_type", "refresh_token")
                .append_pair("refresh_token", token)
                .finish();
            Request::new("POST", realm)
                .with_body("application/x-www-form-urlencoded", form.as_bytes())
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            Request::new("GET", realm)
        };
        let response = self.transport.send(&request, basic.as_ref()).await?;
        let body = self.check_status("a token", response)?.body;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let mut tokens = ["token", "access_token"].into_iter();
        let token = tokens.find_map(|key| body[key].as_str().filter(|token| !token.is_empty()));
        let token = token.ok_or_else(|| failed("the token service sent no token"))?;
        Ok(token.into())
    }

    /// Passes a success through, and turns any other answer into an error.
    fn check_status(&self, what: &str, response: HttpResponse) -> Result<HttpResponse> {
        let status = response.status;
        if (200..300).contains(&status) {
            return Ok(response);
        }
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let detail = body["errors"][0]["message"].as_str();
        // The registry's text must be safe to show in a log or a terminal.
        let detail = detail.unwrap_or(&response.reason_phrase);
        let detail = self.redactor.clean(detail.into());
        let detail = shorten(detail.replace(char::is_control, " "), 200);
        let message = format!("the request for {what} got {status} ({detail})");
        let message = match (status, &self.login) {
            (401 | 403, None) => format!("{message}; no credentials were given"),
            (401 | 403, Some(_)) => format!("{message}; check the credentials"),
            _ => return Err(failed(message)),
        };
        Err(Reason::PullDenied.because(message).retry_seldom())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    #[test]
    fn what_a_registry_says_is_quoted_without_credentials_or_control_characters() {
        let login = Some(Login::IdentityToken("hunter2".into()));
        let reference: Reference = "a.example/b".parse().unwrap();
        let transport = Transport::new(reference.url(false), None);
        let repository = Repository::new(&reference, transport, login, "pull");
        let detail = format!("hunter2\nis wrong{}", "!".repeat(9000));
        let response = HttpResponse {
            status: 403,
            reason_phrase: "Forbidden".into(),
            headers: Vec::new(),
            body: json!({"errors": [{"message": detail}]}).to_string().into(),
        };
        let error = repository.check_status("it", response).err().unwrap();
        assert_eq!(error.reason, Reason::PullDenied);
        let message = error.message;
        assert!(message.contains("403 ([secret] is wrong!") && message.len() < 300);
    }

    #[tokio::test]
    async fn a_short_pause_is_sat_out_and_a_long_one_becomes_the_time_of_the_next_try() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let reference = format!("{}/b", listener.local_addr().unwrap());
        let reference: Reference = reference.parse().unwrap();
        let transport = Transport::new(reference.url(true), None);
        let mut repository = Repository::new(&reference, transport, None, "pull");
        tokio::spawn(async move {
            for seconds in [1, 900] {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = (&mut socket).lines();
                while request.next_line().await.unwrap() != Some(String::new()) {}
                let reply = format!("HTTP/1.1 429 Busy\r\nRetry-After: {seconds}\r\n\r\n");
                socket.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        let began = std::time::Instant::now();
        let error = repository
            .blob(&Digest::of(b""), Size(0))
            .await
            .unwrap_err();
        assert_eq!(
            error.retry,
            Retry::After(Duration::from_secs(900)),
            "{error}"
        );
        assert!(began.elapsed() >= Duration::from_secs(1));
    }
}
