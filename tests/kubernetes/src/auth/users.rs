//! Authenticates users by bearer token or client certificate.

use http::{HeaderMap, header};
use serde_json::{Value, json};
use x509_cert::{
    Certificate,
    der::{
        Decode,
        oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME},
    },
};

use crate::{
    json::Json,
    kinds::SERVICE_ACCOUNTS,
    request::Target,
    state::State,
    status::{Result, Status},
};

pub const MASTERS: &str = "system:masters";

#[derive(Clone)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

pub struct Credential {
    user: User,
    /// The token of a ServiceAccount is valid only while this very account exists.
    account: Option<Value>,
}

impl Credential {
    pub fn administrator(name: &str) -> Self {
        Self {
            user: User::authenticated(name, [MASTERS.into()]),
            account: None,
        }
    }
}

impl User {
    /// The user that the built-in controllers act as.
    pub fn controller() -> Self {
        Self::authenticated("admin", [MASTERS.into()])
    }

    /// The subject of a certificate that the TLS handshake has verified.
    pub fn from_certificate(der: &[u8]) -> Option<Self> {
        let subject = Certificate::from_der(der).ok()?.tbs_certificate.subject;
        let values = |oid| {
            let attributes = subject.0.iter().flat_map(|name| name.0.iter());
            let matching = attributes.filter(move |attribute| attribute.oid == oid);
            matching.map(|it| String::from_utf8_lossy(it.value.value()).into_owned())
        };
        let name = values(COMMON_NAME).next()?;
        Some(Self::authenticated(&name, values(ORGANIZATION_NAME)))
    }

    fn authenticated(name: &str, groups: impl IntoIterator<Item = String>) -> Self {
        Self {
            name: name.into(),
            groups: groups
                .into_iter()
                .chain(["system:authenticated".into()])
                .collect(),
        }
    }
}

impl State {
    /// The sender of a request. `certified` is the user of its connection's client certificate.
    pub fn identify(&self, headers: &HeaderMap, certified: Option<User>) -> Result<User> {
        if headers.contains_key("impersonate-user") {
            return Err(Status::unsupported("impersonation"));
        }
        let authorization = headers.get(header::AUTHORIZATION);
        let token = authorization.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        match (certified, token) {
            (Some(user), _) => Ok(user),
            (None, Some(token)) => self.authenticate(token),
            (None, None) => Err(Status::unsupported("anonymous requests")),
        }
    }

    pub(super) fn authenticate(&self, token: &str) -> Result<User> {
        if matches!(token.split_once('.'), Some((id, secret)) if id.len() == 6 && secret.len() == 16)
        {
            return Err(Status::unsupported("bootstrap tokens"));
        }
        let still_exists = |account: &Value| {
            let stored = self
                .store
                .get(SERVICE_ACCOUNTS, account.namespace(), account.name());
            stored.is_some_and(|stored| stored.uid() == account.uid())
        };
        match self.credentials_by_token.get(token) {
            Some(Credential { user, account }) if account.as_ref().is_none_or(still_exists) => {
                Ok(user.clone())
            }
            _ => Err(Status::new(401, "Unauthorized", "Unauthorized")),
        }
    }

    /// Answers a TokenRequest. The token does not expire.
    pub fn issue_token(&mut self, target: &Target, mut request: Value) -> Result<Value> {
        let Target {
            namespace, name, ..
        } = target;
        let account = self.store.get(SERVICE_ACCOUNTS, namespace, name);
        let account = account.ok_or_else(|| Status::not_found(SERVICE_ACCOUNTS, name))?;
        let groups = [
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{namespace}"),
        ];
        let credential = Credential {
            user: User::authenticated(&format!("system:serviceaccount:{namespace}:{name}"), groups),
            account: Some(Value::clone(account)),
        };
        let token = format!("{:032x}", fastrand::u128(..));
        request["status"] = json!({"token": token});
        self.credentials_by_token.insert(token, credential);
        Ok(request)
    }
}
