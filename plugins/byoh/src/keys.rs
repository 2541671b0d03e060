//! The names that agents, installers and the admission policy act on.

use capwasm_sdk::kube::Metadata;
use sha2::{Digest, Sha256};

/// The label of a claimed host. Its value is [`machine_label`].
pub const MACHINE: &str = "byoh.infrastructure.cluster.x-k8s.io/byomachine-name";

pub const ENDPOINT: &str = "byoh.infrastructure.cluster.x-k8s.io/endpointip";
pub const VERSION: &str = "byoh.infrastructure.cluster.x-k8s.io/k8sversion";
pub const REGISTRY: &str = "byoh.infrastructure.cluster.x-k8s.io/bundle-registry";

/// The annotation that has the agent reset its computer, and then free the host.
pub const UNREGISTERING: &str = "byoh.infrastructure.cluster.x-k8s.io/unregistering";

/// The annotation that lets a host be deleted while its `machineRef` has this UID.
pub const MACHINE_GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";

/// The label of a ByoMachine that arrived provisioned but without its host. Nobody claims a
/// host of that name, since its computer is still the machine's Node.
pub const HOST_LOST: &str = "byoh.capwasm.cluster.x-k8s.io/host-lost";

pub const CONFIG_FINALIZER: &str = "k8sinstallerconfig.infrastructure.cluster.x-k8s.io";

/// A ByoMachine's condition.
pub const HOST_READY: &str = "BYOHostReady";

/// The reason of [`HOST_READY`] at which installers of any kind render their scripts.
pub const AWAITING_INSTALLATION: &str = "InstallationSecretNotAvailable";

const MAX_LABEL_LENGTH: usize = 63;

/// `<namespace>.<name>`, or its start and a hash where a label cannot hold it. No name has
/// an underscore, so a shortened value is never another machine's full one.
pub fn machine_label(machine: &Metadata) -> String {
    let full = format!("{}.{}", machine.namespace, machine.name);
    if full.len() <= MAX_LABEL_LENGTH {
        return full;
    }
    let digest = Sha256::digest(&full);
    let hash: String = digest[..8].iter().map(|b| format!("{b:02x}")).collect();
    let kept = MAX_LABEL_LENGTH - hash.len() - 1;
    format!("{full:.kept$}_{hash}")
}
