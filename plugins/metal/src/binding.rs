//! The ServerBinding controller, which reports a binding as ready while its Server exists.

use capwasm_sdk::kube::Api;
use capwasm_sdk::{Controller, Done, Progress, Result, Subject};

use crate::clusterctl_move;
use crate::kinds::{Server, ServerBinding};

impl Controller for ServerBinding {
    fn reconcile(binding: &mut Subject<Self>) -> Result<Progress> {
        // Bindings made by Sidero's own controller lack the label. A move would leave them
        // behind, and their Servers would be wiped once they are accepted.
        clusterctl_move::add_move_label(&mut binding.metadata);

        let server = Api::<Server>::new()
            .names_only()
            .get(&binding.metadata.name)?;
        binding.status.ready = Some(server.is_some());
        Ok(Done(()))
    }
}
