//! Kubernetes bootstrap tokens, and the Secrets that make them valid.

use std::fmt;
use std::time::Duration;

use capwasm_sdk::kube::{Metadata, Object, Secret};
use capwasm_sdk::time;

/// The only namespace in which the API server looks for tokens.
pub const NAMESPACE: &str = "kube-system";
/// The group that a token's holder belongs to.
pub const GROUP: &str = "system:bootstrappers:byoh";
/// The start of a second group, which ends in the namespace of the token's BootstrapKubeconfig.
const NAMESPACE_GROUP_PREFIX: &str = "system:bootstrappers:byoh:";
/// What the API server puts before a token's ID to name its holder.
pub const USER_PREFIX: &str = "system:bootstrap:";

pub const LIFETIME: Duration = Duration::from_secs(30 * 60);
const ALPHABET: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

pub struct Token {
    id: String,
    secret: String,
}

impl Token {
    /// Generates a token for the object with this UID.
    pub fn generate(uid: &str, random: &[u8]) -> Self {
        let number = random
            .iter()
            .fold(0, |number, &byte| number << 8 | u128::from(byte));
        Self {
            id: id_for(uid),
            secret: to_base36(number, SECRET_LENGTH),
        }
    }

    /// Rebuilds a token that was generated earlier. Returns `None` if `secret` is malformed.
    pub fn resume(uid: &str, secret: &str) -> Option<Self> {
        let is_valid =
            secret.len() == SECRET_LENGTH && secret.bytes().all(|byte| ALPHABET.contains(&byte));
        is_valid.then(|| Self {
            id: id_for(uid),
            secret: secret.to_owned(),
        })
    }

    pub fn secret_half(&self) -> &str {
        &self.secret
    }

    pub fn secret_name(&self) -> String {
        format!("bootstrap-token-{}", self.id)
    }

    /// Returns the Secret that makes the token valid. The token can only authenticate, because
    /// agents have no use for a signed `cluster-info`.
    pub fn to_secret(&self, owner: &Metadata, now: Duration) -> Object<Secret> {
        let description = format!("For BootstrapKubeconfig {}", owner.key());
        let groups = format!("{GROUP},{NAMESPACE_GROUP_PREFIX}{}", owner.namespace);
        let data = [
            ("token-id", self.id.as_str()),
            ("token-secret", &self.secret),
            ("expiration", &time::format(now + LIFETIME)),
            ("usage-bootstrap-authentication", "true"),
            ("auth-extra-groups", &groups),
            ("description", &description),
        ];
        let mut secret = Object::new(self.secret_name(), Secret::default());
        secret.type_ = Some("bootstrap.kubernetes.io/token".into());
        secret.data = data.map(|(key, value)| (key.into(), value.into())).into();
        secret
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.id, self.secret)
    }
}

/// Returns the user that holds the token of the object with this UID.
pub fn user_for(uid: &str) -> String {
    format!("{USER_PREFIX}{}", id_for(uid))
}

/// Returns the namespace that the holder of a token with these groups enrols hosts for.
pub fn namespace_of(groups: &[String]) -> Option<&str> {
    groups
        .iter()
        .find_map(|group| group.strip_prefix(NAMESPACE_GROUP_PREFIX))
}

/// Returns the token's public ID, which names its Secret. It is an FNV-1a hash of the UID, so an
/// object always has the same ID, and its author cannot choose it.
fn id_for(uid: &str) -> String {
    let hash = uid.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    to_base36(hash.into(), ID_LENGTH)
}

/// Returns the lowest digits of `number` in base 36.
fn to_base36(mut number: u128, length: usize) -> String {
    let next_digit = || {
        let digit = ALPHABET[(number % 36) as usize];
        number /= 36;
        char::from(digit)
    };
    std::iter::repeat_with(next_digit).take(length).collect()
}
