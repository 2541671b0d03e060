//! The scenarios with real Pods and real nodes. `make test-real` runs them in one site, one at a
//! time. They share the management cluster, where each has a namespace of its own.

mod byoh;
mod cloudstack;
mod lxd;
mod lxd_check;
mod pods;
mod proxmox;
mod site;
