/** The kinds that the host reads and writes for a plugin's addresses and Nodes. */

export const IPAM_GROUP = "ipam.cluster.x-k8s.io";

export const CLAIMS = { group: IPAM_GROUP, kind: "IPAddressClaim", resource: "ipaddressclaims" };
export const ADDRESSES = { group: IPAM_GROUP, kind: "IPAddress", resource: "ipaddresses" };
export const NODES = { group: "", kind: "Node", resource: "nodes" };
