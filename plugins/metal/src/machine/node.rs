//! Sets the provider ID of a machine's Node. Cluster API pairs Machines with Nodes by that ID.

use capwasm_sdk::kube::{Condition, Severity};
use capwasm_sdk::{Code, Done, Progress, Result, pass, poll, secs, wait};

pub const PROVIDER_SET: &str = "ProviderSet";

/// The label by which a Node names its Server.
pub const UUID_LABEL: &str = "metal.sidero.dev/uuid";

/// Gives the Server's Node the provider ID, and reports the result in the condition `ProviderSet`.
/// It never changes another provider ID, and waits unless exactly one Node names the Server.
pub fn set_provider_id(server: &str, provider_id: &str) -> Result<Progress> {
    let (progress, cause) =
        match pass::set_node_provider_id_by_label(UUID_LABEL, server, provider_id) {
            Ok(Done(())) => {
                return pass::set_condition(Condition::new(PROVIDER_SET, true)).map(Done);
            }
            Ok(Progress::Waiting(pending)) => {
                (wait("WaitingForNode"), pending.message().to_owned())
            }
            Err(error) if matches!(error.code(), Some(Code::NotOwner | Code::NotSent)) => {
                (wait("WaitingForNode"), error.to_string())
            }
            // No watch shows when the workload cluster stops refusing.
            Err(error) => {
                let cause = format!("cannot set the provider ID of the Node: {error}");
                (poll("WaitingForNode", secs(20)), cause)
            }
        };
    pass::set_condition(
        Condition::new(PROVIDER_SET, false)
            .because("ProviderUpdateFailed", &cause)
            .severity(Severity::Warning),
    )?;
    Ok(progress.because(cause))
}
