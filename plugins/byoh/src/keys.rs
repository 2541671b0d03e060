//! The labels, annotations and conditions that agents, installers and admission policies act on.

use std::collections::BTreeSet;

use capwasm_sdk::kube::escape_key;
use sha2::{Digest, Sha256};

/// The label of a claimed host. Its value is [`machine_label`].
pub const MACHINE_NAME: &str = "byoh.infrastructure.cluster.x-k8s.io/byomachine-name";

/// The annotation of a claimed host with the address of the cluster's control plane.
pub const ENDPOINT_IP: &str = "byoh.infrastructure.cluster.x-k8s.io/endpointip";
/// The annotation of a claimed host or an installer config with the Kubernetes version.
pub const KUBERNETES_VERSION: &str = "byoh.infrastructure.cluster.x-k8s.io/k8sversion";
/// The annotation of a claimed host with the ByoCluster's `bundleLookupBaseRegistry`.
pub const BUNDLE_REGISTRY: &str = "byoh.infrastructure.cluster.x-k8s.io/bundle-registry";

/// The annotation that tells the agent to clean up, and then free the host.
pub const UNREGISTERING: &str = "byoh.infrastructure.cluster.x-k8s.io/unregistering";

/// The annotation with the mark of the machine that a host, a K8sInstallerConfig or a Secret
/// with scripts belongs to.
pub const MACHINE_MARK: &str = "byoh.capwasm.cluster.x-k8s.io/machine-mark";

/// The annotation of a used host, which keeps it from other machines. It is empty until the
/// host has been freed without a reset, and then tells the host's owner what to do.
pub const NEEDS_RESET: &str = "byoh.capwasm.cluster.x-k8s.io/needs-reset";

/// The annotation that lets a host be deleted while its `machineRef` has this UID.
pub const MACHINE_GONE: &str = "byoh.capwasm.cluster.x-k8s.io/machine-gone";

/// The annotation with an agent's last heartbeat, once that is overdue. No machine claims the host.
pub const HEARTBEAT_STOPPED: &str = "byoh.capwasm.cluster.x-k8s.io/heartbeat-stopped";

/// The annotation with the seconds by which a computer's clock is behind capwasm's.
pub const CLOCK_LAG: &str = "byoh.capwasm.cluster.x-k8s.io/clock-lag";

/// The key in a machine's selector that stands for a host's namespace, and not for a label.
pub const SELECTOR_NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/namespace";

/// The annotation of a ByoMachine with the namespace of its host, or its own while it waits.
pub const HOST_NAMESPACE: &str = "byoh.capwasm.cluster.x-k8s.io/host-namespace";

/// The annotations with which a host's owner shares it.
pub const ALLOWED_NAMESPACES: &str = "capwasm.cluster.x-k8s.io/allowed-namespaces";
pub const ALLOWED_SELECTOR: &str = "capwasm.cluster.x-k8s.io/allowed-namespace-selector";

/// The label of a provisioned ByoMachine with its host's name. No other machine claims that host
/// while this one exists, since the computer may still be its Node.
pub const HOST_NAME: &str = "byoh.capwasm.cluster.x-k8s.io/host";

/// The label with the name of a host that a provisioned ByoMachine can no longer find. It protects
/// the host like [`HOST_NAME`], even if the machine does not know the host's namespace.
pub const HOST_LOST: &str = "byoh.capwasm.cluster.x-k8s.io/host-lost";

/// The label of a K8sInstallerConfigTemplate with the name of the Cluster that is to own it.
pub const OWNER_CLUSTER: &str = "byoh.capwasm.cluster.x-k8s.io/owner-cluster";

pub const CONFIG_FINALIZER: &str = "k8sinstallerconfig.infrastructure.cluster.x-k8s.io";

/// The condition of a ByoMachine that says whether its host has become a Node.
pub const HOST_READY: &str = "BYOHostReady";

/// The reason of [`HOST_READY`] at which installers of any kind render their scripts.
pub const AWAITING_INSTALLATION: &str = "InstallationSecretNotAvailable";

const MAX_LABEL_LENGTH: usize = 63;

pub fn annotation_path(key: &str) -> String {
    format!("metadata.annotations.{}", escape_key(key))
}

pub fn machine_label(namespace: &str, name: &str) -> String {
    label_value(&format!("{namespace}.{name}"))
}

/// Returns each value that a host of this machine can have as [`MACHINE_NAME`]. Platform9's manager
/// shortens a long one with a hyphen and a shorter hash.
pub fn known_machine_labels(namespace: &str, name: &str) -> BTreeSet<String> {
    let platform9 = shorten(&format!("{namespace}.{name}"), '-', 4);
    BTreeSet::from([machine_label(namespace, name), platform9])
}

/// Returns the name as a label value. A name that is too long is cut, and gets an underscore and a
/// hash. No name contains an underscore, so a shortened value never equals another full name.
pub fn label_value(full: &str) -> String {
    shorten(full, '_', 8)
}

fn shorten(full: &str, separator: char, hash_bytes: usize) -> String {
    if full.len() <= MAX_LABEL_LENGTH {
        return full.to_owned();
    }
    let digest = Sha256::digest(full);
    let hash: String = digest[..hash_bytes]
        .iter()
        .map(|b| format!("{b:02x}"))
        .collect();
    let kept = MAX_LABEL_LENGTH - hash.len() - 1;
    format!("{full:.kept$}{separator}{hash}")
}
