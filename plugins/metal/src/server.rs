//! A Server's status follows its binding, and its metadata says whether it may be moved.
//!
//! The metal manager keeps the same fields, so every value here must be the one it computes.

use capwasm_sdk::kube::Api;
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, wait};

use crate::kinds::{Server, ServerBinding};
use crate::{Settings, class, held_by, moving};

/// Shared with the metal manager, which adds and releases it at the same moments.
pub const FINALIZER: &str = "storage.finalizers.server.k8s.io";

impl Controller for Server {
    fn reconcile(server: &mut Subject<Self>) -> Result<Progress> {
        moving::block_while_accepted(server);
        if pass::settings::<Settings>()?.bookkeeping {
            follow_binding(server)?;
            class::ensure_any_exists()?;
        }
        held_by::update(server).map(Done)
    }

    /// The metal manager knows nothing of pauses, and the host would lift the block of a
    /// paused Server that is done.
    fn paused(server: &mut Subject<Self>) -> Result<Progress> {
        moving::block_while_accepted(server);
        held_by::update(server)?;
        if server.spec.accepted {
            return Ok(wait("MoveBlocked").because(moving::WHY_BLOCKED));
        }
        Ok(Done(()))
    }

    fn delete(server: &mut Subject<Self>) -> Result<Progress<Gone>> {
        moving::block_while_accepted(server);
        if !pass::settings::<Settings>()?.bookkeeping {
            return Ok(Done(Gone));
        }
        follow_binding(server)?;
        if server.status.in_use {
            return Ok(wait("ServerInUse")
                .because("a ServerBinding still holds this Server; delete its Machine"));
        }
        Ok(Done(Gone))
    }
}

fn follow_binding(server: &mut Subject<Server>) -> Result<()> {
    let was_in_use = server.status.in_use;
    let bindings = Api::<ServerBinding>::new().names_only();
    let mut bound = bindings.get(&server.metadata.name)?.is_some();
    // Servers and bindings arrive on separate watches. Before a Server is given up, the
    // API server must confirm that its binding is not merely late.
    if !bound && (was_in_use || server.metadata.is_deleting()) {
        bound = bindings.live().get(&server.metadata.name)?.is_some();
    }

    server.status.in_use = bound;
    // Only the metal manager, which does the wiping, may call a Server clean.
    if bound || !server.spec.accepted {
        server.status.is_clean = false;
    }
    if was_in_use && !bound {
        server.save()?;
        runtime::event(
            EventType::Normal,
            "Server Allocation",
            "Released: no machine holds this Server any more.",
        );
    }
    Ok(())
}
