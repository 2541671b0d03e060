//! Authenticates a call by its signature, and checks that the signature has not expired.

use aws_lc_rs::hmac;
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    Account, Cloud, Options, Role, User,
    error::{Error, Result},
    params::Params,
};

/// The characters that Java's `URLEncoder` escapes, including `~`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'*');

/// How far ahead `expires` may be where timestamps are enforced.
const MAX_SIGNATURE_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone)]
pub struct Caller {
    pub user: User,
    pub account: Account,
}

impl Caller {
    pub fn is_admin(&self) -> bool {
        self.account.role != Role::User
    }

    pub fn is_root(&self) -> bool {
        self.account.role == Role::RootAdmin
    }

    pub fn is_denied(&self, command: &str) -> bool {
        let has_it = |commands: &Vec<String>| commands.iter().any(|it| it == command);
        has_it(&self.account.denied) || !self.account.allowed.as_ref().is_none_or(has_it)
    }
}

pub fn authenticate(cloud: &Cloud, options: &Options, params: &Params) -> Result<Caller> {
    let caller = signer(cloud, params).filter(|_| is_unexpired(options, params));
    caller.ok_or_else(unauthorized)
}

/// Returns the error for any failed authentication. The server never says which check failed.
pub fn unauthorized() -> Error {
    Error::new(
        401,
        "unable to verify user credentials and/or request signature",
    )
}

fn signer(cloud: &Cloud, params: &Params) -> Option<Caller> {
    let api_key = params.text("apikey")?;
    let (user, keys) = cloud.users.iter().find_map(|user| {
        let keys = user.keys.as_ref().filter(|keys| keys.api == api_key)?;
        Some((user, keys))
    })?;
    let signed = params.text("signature")? == signature(params, &keys.secret);
    (signed && user.enabled).then_some(Caller {
        user: user.clone(),
        account: cloud.get::<Account>(&user.account)?.clone(),
    })
}

/// Computes the expected signature. Names are sorted as sent, before they are put in lower case.
fn signature(params: &Params, secret: &str) -> String {
    let pairs: Vec<_> = params
        .0
        .iter()
        .filter(|(name, _)| !name.eq_ignore_ascii_case("signature"))
        .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED)))
        .collect();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64_STANDARD.encode(hmac::sign(&key, pairs.join("&").to_lowercase().as_bytes()))
}

fn is_unexpired(options: &Options, params: &Params) -> bool {
    if params.text("signatureversion") != Some("3") {
        return !options.enforce_post;
    }
    params
        .text("expires")
        .and_then(instant)
        .is_some_and(|expires| {
            let left = expires.duration_since(Timestamp::now() + options.clock_ahead);
            !left.is_negative() && (!options.enforce_post || left <= MAX_SIGNATURE_LIFETIME)
        })
}

/// Parses a time with whole seconds, and then `Z` or an offset such as `+0530`.
fn instant(text: &str) -> Option<Timestamp> {
    let text = match text.strip_suffix('Z') {
        Some(local) => format!("{local}+0000"),
        None => text.into(),
    };
    Timestamp::strptime("%Y-%m-%dT%H:%M:%S%z", text).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_matches_one_worked_out_elsewhere() {
        let pairs = [
            ("apiKey", "key"),
            ("command", "listZones"),
            ("expires", "2030-01-01T00:00:00Z"),
            ("name", "a b*~+"),
            ("response", "json"),
            ("signature", "not part of it"),
            ("signatureVersion", "3"),
        ];
        let params = Params(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
        );
        assert_eq!(signature(&params, "secret"), "WBmykaH4CgjTNRyU3GTtpTF8uN4=");
    }
}
