//! Reads the lifetime of cached identities from the original provider's ConfigMap.

use std::time::Duration;

use capwasm_sdk::kube::{Api, Kind};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::time::Period;
use capwasm_sdk::{Code, Error, Progress, Result, secs, shared};

pub const NAME: &str = "capc-client-config";
pub const NAMESPACE: &str = "capc-system";
const LIFETIME_KEY: &str = "client-cache-ttl";
const DEFAULT_LIFETIME: Duration = secs(60 * 60);

/// Returns the lifetime of the identity with this key. The ConfigMap is read when the identity is
/// first needed, and then once an hour.
pub(super) fn lifetime(key: &str) -> Result<Progress<Duration>> {
    shared::fetch(&format!("{key}/lifetime"), DEFAULT_LIFETIME, read)
}

fn read() -> Result<Duration> {
    let configs = Api::untyped(Kind::new("", "v1", "ConfigMap", "configmaps"))
        .namespace(NAMESPACE)
        .fields(["data"]);
    let config = match configs.get(NAME) {
        Err(error) if is_forbidden(&error) => None,
        config => config?,
    };
    let text = config.and_then(|config| config["data"][LIFETIME_KEY].as_str().map(str::to_owned));
    Ok(match text.map(|text| text.parse::<Period>()) {
        Some(Ok(lifetime)) => *lifetime,
        Some(Err(error)) => {
            let message = format!("{LIFETIME_KEY} of ConfigMap {NAME} is ignored: {error}");
            runtime::event(EventType::Warning, error.reason(), &message);
            DEFAULT_LIFETIME
        }
        None => DEFAULT_LIFETIME,
    })
}

/// Whether the plugin may not read the ConfigMap. The permission is optional, and the namespace may
/// be the host's own.
fn is_forbidden(error: &Error) -> bool {
    matches!(
        error.code(),
        Some(Code::NotGranted | Code::MissingRbac | Code::Protected)
    )
}
