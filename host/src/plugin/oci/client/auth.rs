//! Answers a registry's challenge, with a password or with a token from its token service.

use http_auth::{ChallengeParser, ChallengeRef};
use serde_json::Value;
use url::Url;

use super::transport::{Authorization, Request, headers};
use super::{Error, Repository, Result};
use crate::plugin::oci::login::Login;
use crate::sandbox::HttpResponse;

impl Repository {
    /// Returns whether there is anything new to try the request with.
    pub(super) async fn authorize(&mut self, response: &HttpResponse) -> Result<bool> {
        let challenges: Vec<_> = headers(response, "www-authenticate")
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
            .ok_or_else(|| Error::Failed("the registry names no token service".into()))?;
        let mut fields = vec![("scope", self.scope.clone())];
        fields.extend(parameter("service").map(|service| ("service", service)));

        let basic = self
            .basic()
            .map(|basic| Authorization::new(&realm, "Basic", &basic));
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
        tokens
            .find_map(|key| body[key].as_str().filter(|token| !token.is_empty()))
            .map(Into::into)
            .ok_or_else(|| Error::Failed("the token service sent no token".into()))
    }
}
