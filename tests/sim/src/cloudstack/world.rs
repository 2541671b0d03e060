//! The resources that a new simulator starts with.

use super::cloud::{entity::new_id, *};

/// The root admin: an account in `ROOT`, and its user.
pub const ADMIN: &str = "admin";
/// The zones, whose public addresses are 198.51.100.10 to .29 and 203.0.113.10 to .29.
pub const ZONES: [&str; 2] = ["zone1", "zone2"];
/// The shared network of each zone: 10.10.1.0/24 and 10.10.2.0/24, with the range .10 to .59.
pub const SHARED_NETWORKS: [&str; 2] = ["shared1", "shared2"];

/// A service offering with 1 CPU and 512 MiB.
pub const SMALL: &str = "Small Instance";
/// A service offering with 2 CPUs and 2 GiB.
pub const MEDIUM: &str = "Medium Instance";
/// A service offering with 4 CPUs and 8 GiB.
pub const LARGE: &str = "Large Instance";
pub const CUSTOM_SIZE: &str = "Custom Instance";

/// A disk offering of 5 GB.
pub const FIXED_DISK: &str = "Small";
pub const CUSTOM_DISK: &str = "Custom";

pub const ISOLATED_OFFERING: &str = "DefaultIsolatedNetworkOfferingWithSourceNatService";
pub const VPC_NETWORK_OFFERING: &str = "DefaultIsolatedNetworkOfferingForVpcNetworks";
pub const ROUTED_OFFERING: &str = "RoutedNetworkOffering";
/// An offering whose networks allow outgoing traffic by default.
pub const EGRESS_OFFERING: &str = "IsolatedNetworkOfferingWithEgress";
pub const VPC_OFFERING: &str = "Default VPC offering";

/// A public template that is in every zone.
pub const TEMPLATE: &str = "ubuntu-2404-kube";
/// The root admin's SSH key pair.
pub const KEY_PAIR: &str = "default";

pub(super) fn build() -> Cloud {
    let mut cloud = Cloud::default();
    let root = cloud.insert(Domain {
        id: new_id(),
        name: "ROOT".into(),
        parent: None,
        path: "ROOT".into(),
        quota: Quota::default(),
    });
    cloud.add_account(&root, ADMIN, Role::RootAdmin);
    cloud.add_user(ADMIN, ADMIN);
    cloud.add_key_pair(ADMIN, KEY_PAIR);

    cloud.add_zone(ZONES[0], "198.51.100.0/24");
    cloud.add_zone(ZONES[1], "203.0.113.0/24");
    cloud.add_shared_network(ZONES[0], SHARED_NETWORKS[0], "10.10.1.0/24");
    cloud.add_shared_network(ZONES[1], SHARED_NETWORKS[1], "10.10.2.0/24");

    for (name, cpus, memory) in [(SMALL, 1, 512), (MEDIUM, 2, 2048), (LARGE, 4, 8192)] {
        cloud.add_service_offering(name, None, Some(Size { cpus, memory }));
    }
    cloud.add_service_offering(CUSTOM_SIZE, None, None);
    cloud.add_disk_offering(FIXED_DISK, None, Some(5));
    cloud.add_disk_offering(CUSTOM_DISK, None, None);
    cloud.add_template(TEMPLATE, None, None);

    for name in [
        ISOLATED_OFFERING,
        VPC_NETWORK_OFFERING,
        ROUTED_OFFERING,
        EGRESS_OFFERING,
    ] {
        cloud.insert(NetworkOffering {
            id: new_id(),
            name: name.into(),
            zone: None,
            for_vpc: name == VPC_NETWORK_OFFERING,
            routed: name == ROUTED_OFFERING,
            egress_allowed: name == EGRESS_OFFERING,
        });
    }
    cloud.insert(VpcOffering {
        id: new_id(),
        name: VPC_OFFERING.into(),
    });
    cloud
}
