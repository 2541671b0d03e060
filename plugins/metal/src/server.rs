//! The Server controller. It derives a Server's status from its binding, and blocks `clusterctl
//! move` while the Server is accepted.
//!
//! The metal manager writes the same status fields, so both must compute the same values.

use capwasm_sdk::kube::Api;
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, wait};

use crate::kinds::{Server, ServerBinding};
use crate::{Settings, class, clusterctl_move, held_by};

/// The finalizer of Servers. The metal manager adds and removes the same one at the same moments.
pub const FINALIZER: &str = "storage.finalizers.server.k8s.io";

impl Controller for Server {
    fn reconcile(server: &mut Subject<Self>) -> Result<Progress> {
        clusterctl_move::block_while_accepted(server);
        if pass::settings::<Settings>()?.bookkeeping {
            update_status(server)?;
            class::ensure_any_exists()?;
        }
        held_by::update(server).map(Done)
    }

    /// The metal manager ignores pauses, so a paused Server must still block a move. The pass ends
    /// in a wait, because the host lifts the block when a paused pass is done.
    fn paused(server: &mut Subject<Self>) -> Result<Progress> {
        clusterctl_move::block_while_accepted(server);
        held_by::update(server)?;
        if server.spec.accepted {
            return Ok(wait("MoveBlocked").because(clusterctl_move::BLOCK_MOVE_MESSAGE));
        }
        Ok(Done(()))
    }

    fn delete(server: &mut Subject<Self>) -> Result<Progress<Gone>> {
        clusterctl_move::block_while_accepted(server);
        if !pass::settings::<Settings>()?.bookkeeping {
            return Ok(Done(Gone));
        }
        update_status(server)?;
        if server.status.in_use {
            return Ok(wait("ServerInUse")
                .because("a ServerBinding still holds this Server; delete its Machine"));
        }
        Ok(Done(Gone))
    }
}

/// Sets `inUse` and clears `isClean` according to whether the Server has a binding.
fn update_status(server: &mut Subject<Server>) -> Result<()> {
    let was_in_use = server.status.in_use;
    let bindings = Api::<ServerBinding>::new().names_only();
    let mut bound = bindings.get(&server.metadata.name)?.is_some();
    // Servers and bindings arrive on separate watches. Before a Server counts as released, the API
    // server must confirm that the binding is gone, and not merely missing from the cache.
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
