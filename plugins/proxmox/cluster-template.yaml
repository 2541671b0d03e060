# A kubeadm cluster of clones, with static addresses. It needs the in-cluster IPAM provider.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ProxmoxCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint: {host: "${CONTROL_PLANE_HOST}", port: ${CONTROL_PLANE_PORT:=6443}}
  credentialsRef: {name: "${PROXMOX_CREDENTIALS:=proxmox}"}
  allowedNodes: [${PROXMOX_NODES}]
  ipv4Config:
    addresses: ["${PROXMOX_ADDRESSES}"]
    prefix: ${PROXMOX_PREFIX:=24}
    gateway: "${PROXMOX_GATEWAY}"
  dnsServers: ["${PROXMOX_DNS_SERVER}"]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  template:
    spec:
      sourceNode: "${PROXMOX_TEMPLATE_NODE}"
      templateID: ${PROXMOX_TEMPLATE_ID}
      numCores: ${PROXMOX_CONTROL_PLANE_CORES:=2}
      memoryMiB: ${PROXMOX_CONTROL_PLANE_MEMORY_MIB:=4096}
      network:
        networkDevices:
          - {name: net0, bridge: "${PROXMOX_BRIDGE:=vmbr0}"}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: "${CLUSTER_NAME}-control"
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration: &node
        kubeletExtraArgs:
          - {name: provider-id, value: "proxmox://{{ ds.meta_data.instance_id }}"}
    joinConfiguration:
      nodeRegistration: *node
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      sourceNode: "${PROXMOX_TEMPLATE_NODE}"
      templateID: ${PROXMOX_TEMPLATE_ID}
      numCores: ${PROXMOX_WORKER_CORES:=2}
      memoryMiB: ${PROXMOX_WORKER_MEMORY_MIB:=4096}
      network:
        networkDevices:
          - {name: net0, bridge: "${PROXMOX_BRIDGE:=vmbr0}"}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - {name: provider-id, value: "proxmox://{{ ds.meta_data.instance_id }}"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  selector:
    matchLabels: {cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-workers"}
  template:
    metadata:
      labels: {cluster.x-k8s.io/deployment-name: "${CLUSTER_NAME}-workers"}
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: "${CLUSTER_NAME}-workers"
