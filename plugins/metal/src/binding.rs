//! A binding is ready while its Server exists.

use capwasm_sdk::kube::Api;
use capwasm_sdk::{Controller, Done, Progress, Result, Subject};

use crate::kinds::{Server, ServerBinding};
use crate::moving;

impl Controller for ServerBinding {
    fn reconcile(binding: &mut Subject<Self>) -> Result<Progress> {
        // Bindings made by Sidero's own controller lack the label. A move would leave them
        // behind, and their Servers would be wiped once they are accepted.
        moving::take_along(&mut binding.metadata);

        let server = Api::<Server>::new()
            .names_only()
            .get(&binding.metadata.name)?;
        binding.status.ready = Some(server.is_some());
        Ok(Done(()))
    }
}
