//! Checks a revision against the cluster: its kinds, the host's RBAC, finalizers and claims.

pub mod kind_claims;
pub mod kinds;
pub mod rbac;
