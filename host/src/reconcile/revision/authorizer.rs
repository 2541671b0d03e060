//! Decides, at each call, whether a plugin may make it.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::kube::{CallResult, Key, protected};
use crate::sandbox::grants::{Action, BOOTSTRAP_DATA_LINE, not_granted, split_subresource};
use crate::sandbox::{Grants, Origin, Place, ReaderScope};

/// The grants that a plugin's ConfigMaps hold now. They bind every revision of it,
/// so that taking a grant away works at once, even if the new revision never loads.
#[derive(Debug, Default)]
pub struct GrantLimit(RwLock<Option<Grants>>);

impl GrantLimit {
    pub fn get(&self) -> Option<Grants> {
        self.0.read().clone()
    }

    pub fn set(&self, grants: Grants) {
        *self.0.write() = Some(grants);
    }

    /// Sets the grants that an earlier host has stored, unless a valid file has set them already.
    pub fn set_if_unknown(&self, grants: Grants) {
        self.0.write().get_or_insert(grants);
    }

    /// Says whether no grant is left, as when the ConfigMap was deleted.
    pub fn grants_nothing(&self) -> bool {
        self.0.read().as_ref().is_some_and(Grants::is_empty)
    }
}

/// Allows a call only if both the revision's own grants and the [`GrantLimit`] allow it.
pub struct Authorizer {
    /// The grants that the revision was loaded with.
    pub grants: Grants,
    pub grant_limit: Arc<GrantLimit>,
    pub plugin_namespace: Arc<str>,
    pub plugin_name: Arc<str>,
}

impl Authorizer {
    pub fn check(&self, action: Action<'_>, place: Place<'_>) -> CallResult<()> {
        self.check_protected(action, place)?;
        self.require(|grants| grants.allows(action, place))
            .ok_or_else(|| action.refusal(place))
    }

    /// Checks an action on the subject, or on another object in its namespace.
    pub fn check_beside_subject(&self, action: Action<'_>, key: &Key) -> CallResult<()> {
        let place = Place {
            namespace: key.namespace(),
            name: Some(&key.name),
            subject_namespace: key.namespace(),
        };
        self.check(action, place)
    }

    /// Checks a list. The caller must still leave out the objects that fail [`Self::check`].
    pub fn check_listing(
        &self,
        action: Action<'_>,
        place: Place<'_>,
        namespaced: bool,
    ) -> CallResult<()> {
        self.check_protected(action, place)?;
        self.require(|grants| grants.allows_listing(action, place, namespaced))
            .ok_or_else(|| action.refusal(place))
    }

    fn check_protected(&self, action: Action<'_>, place: Place<'_>) -> CallResult<()> {
        let (resource, _) = split_subresource(action.resource);
        let own = &self.plugin_namespace;
        protected::check_place(own, action.group, resource, place.namespace, place.name)
    }

    /// See [`Grants::allows_cross_namespace`].
    pub fn allows_cross_namespace(&self, action: Action<'_>, place: Place<'_>) -> bool {
        self.require(|grants| grants.allows_cross_namespace(action, place))
            .is_some()
    }

    pub fn check_bootstrap_data(&self) -> CallResult<()> {
        self.require(|grants| grants.bootstrap_data)
            .ok_or_else(|| not_granted("reading bootstrap data", BOOTSTRAP_DATA_LINE))
    }

    pub fn check_reader(&self, scope: ReaderScope, user: &str) -> CallResult<()> {
        self.require(|grants| scope.allows(grants, user))
            .ok_or_else(|| not_granted(&format!("the reader {user}"), &scope.line(user)))
    }

    pub fn check_origin(&self, origin: &Origin) -> CallResult<()> {
        self.require(|grants| grants.allows_origin(origin))
            .ok_or_else(|| {
                let attempt = format!("HTTP to {origin}");
                not_granted(&attempt, &format!("`- {origin}` to grants.http"))
            })
    }

    /// Checks the origin whose host is a request's server name.
    pub fn check_server_name(&self, origin: &Origin) -> CallResult<()> {
        self.require(|grants| grants.allows_origin(origin))
            .ok_or_else(|| {
                let attempt = format!("the TLS server name {}", origin.host);
                not_granted(&attempt, &format!("`- {origin}` to grants.http"))
            })
    }

    pub fn check_address(&self, origin: &Origin, address: IpAddr) -> CallResult<()> {
        self.require(|grants| grants.allows_address(origin, address))
            .ok_or_else(|| {
                let mut spelled_out = origin.clone();
                spelled_out.host = match address {
                    IpAddr::V4(address) => url::Host::Ipv4(address),
                    IpAddr::V6(address) => url::Host::Ipv6(address),
                };
                let attempt = format!("HTTP to {origin} at the local address {address}");
                not_granted(&attempt, &format!("`- {spelled_out}` to grants.http"))
            })
    }

    pub fn check_insecure_tls(&self, origin: &Origin) -> CallResult<()> {
        self.require(|grants| grants.allows_insecure_tls(origin))
            .ok_or_else(|| {
                let attempt = format!("skipping TLS verification for {origin}");
                not_granted(&attempt, &format!("`- {origin}` to grants.insecureTls"))
            })
    }

    fn require(&self, allows: impl Fn(&Grants) -> bool) -> Option<()> {
        (allows(&self.grants) && self.grant_limit.0.read().as_ref().is_none_or(allows))
            .then_some(())
    }
}
