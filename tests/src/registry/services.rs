//! Stand-ins for the token service and the blob storage that a hosted registry has at other origins.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use base64::prelude::*;
use bytes::Bytes;
use capwasm_sim::{Listener, Service};
use http::{Method, Request, Response, StatusCode, header::AUTHORIZATION};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::{IDENTITY_TOKEN, PASSWORD, USER};

/// The issuer and the audience of tokens.
pub const NAME: &str = "testbed";

pub struct Services {
    pub tokens: Listener<Tokens>,
    pub storage: Listener<Storage>,
    store: Arc<Storage>,
}

impl Services {
    /// `folder` has the registry's keys and its blobs.
    pub async fn start(folder: &Path) -> Result<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_file(folder.join("serving.key"))?;
        let algorithm = &ECDSA_P256_SHA256_FIXED_SIGNING;
        let tokens = Tokens {
            certificate: CertificateDer::from_pem_file(folder.join("serving.crt"))?,
            key: EcdsaKeyPair::from_pkcs8(algorithm, key.secret_pkcs8_der())?,
        };
        let store = Arc::new(Storage {
            root: folder.into(),
            had_credentials: Mutex::default(),
        });
        let any_port = ([127, 0, 0, 1], 0).into();
        Ok(Self {
            tokens: Listener::start(any_port, true, tokens.into()).await?,
            storage: Listener::start(any_port, true, store.clone()).await?,
            store,
        })
    }

    pub fn ca_pem(&self) -> String {
        let authorities = [self.tokens.ca_pem(), self.storage.ca_pem()];
        authorities.into_iter().flatten().collect()
    }

    pub fn credentials_at_storage(&self) -> Vec<bool> {
        self.store.had_credentials.lock().clone()
    }
}

pub struct Tokens {
    certificate: CertificateDer<'static>,
    key: EcdsaKeyPair,
}

impl Tokens {
    fn issue(&self, request: &Request<Bytes>) -> Option<Value> {
        let is_oauth = request.method() == Method::POST;
        let fields = if is_oauth {
            request.body()
        } else {
            request.uri().query()?.as_bytes()
        };
        let fields: BTreeMap<_, _> = form_urlencoded::parse(fields).collect();
        let basic = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
        let is_user = match (
            request.headers().get(AUTHORIZATION),
            fields.get("refresh_token"),
        ) {
            (None, None) => false,
            (Some(header), None) if *header == format!("Basic {basic}") => true,
            (None, Some(token)) if is_oauth && token == IDENTITY_TOKEN => true,
            _ => return None,
        };
        let (name, actions) = fields
            .get("scope")?
            .strip_prefix("repository:")?
            .split_once(':')?;
        let actions: Vec<_> = actions
            .split(',')
            .filter(|&action| is_user || (action == "pull" && name.starts_with("public/")))
            .collect();
        let token = self.sign(&json!({
            "iss": NAME, "aud": fields.get("service")?,
            "exp": jiff::Timestamp::now().as_second() + 300,
            "access": [{"type": "repository", "name": name, "actions": actions}],
        }));
        Some(json!({if is_oauth { "access_token" } else { "token" }: token}))
    }

    fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": "ES256", "x5c": [BASE64_STANDARD.encode(&self.certificate)]});
        let parts = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let text = parts.join(".");
        let signature = self.key.sign(&SystemRandom::new(), text.as_bytes());
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature.expect("signing a token"));
        format!("{text}.{signature}")
    }
}

impl Service for Tokens {
    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let body = self.issue(&request).map(|body| body.to_string().into());
        Some(reply(body, StatusCode::UNAUTHORIZED))
    }
}

pub struct Storage {
    root: PathBuf,
    had_credentials: Mutex<Vec<bool>>,
}

impl Service for Storage {
    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let has_credentials = request.headers().contains_key(AUTHORIZATION);
        self.had_credentials.lock().push(has_credentials);
        let path = Some(&request.uri().path()[1..]);
        let path = path.filter(|path| path.starts_with("docker/") && !path.contains(".."));
        let body = path.and_then(|path| fs::read(self.root.join(path)).ok());
        Some(reply(body, StatusCode::NOT_FOUND))
    }
}

fn reply(body: Option<Vec<u8>>, otherwise: StatusCode) -> Response<Bytes> {
    let status = body.as_ref().map_or(otherwise, |_| StatusCode::OK);
    let mut response = Response::new(body.unwrap_or_default().into());
    *response.status_mut() = status;
    response
}
