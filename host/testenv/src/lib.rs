//! The environment in which an infrastructure provider is tested, by `capwasm dev`, by
//! `capwasm check` and by capwasm's own tests.
//!
//! [`ControlPlane`] runs a real etcd and kube-apiserver. The other modules stand in for the
//! controllers around a provider. A stand-in has no loop of its own: each call reconciles one
//! object through a [`Client`], and the caller decides when and in which order.

mod client;
pub mod cluster_api;
pub mod clusterctl_move;
mod control_plane;
pub mod crds;
pub mod garbage_collector;
pub mod ipam;
pub mod kubelet;
mod object;

pub use client::{Client, GroupKind, Outcome};
pub use control_plane::{ControlPlane, Error, EtcdAccess, Pki, Port, ProcessGroup, generate_key};
pub use object::Object;
