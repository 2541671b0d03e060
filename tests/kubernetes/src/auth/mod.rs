//! Who sent a request, and what that user may do.

mod rbac;
mod reviews;
mod users;

pub use rbac::{Action, Permissions, default_policy};
pub use users::{Credential, User};
