# A kubeadm cluster of clones, with static addresses. It needs the in-cluster IPAM provider.
# kube-vip serves CONTROL_PLANE_HOST. If a load balancer of yours does, set
# LOAD_BALANCER_TARGET_PORT to the port that it forwards to, usually 6443.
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
      pool: ${PROXMOX_POOL:=""}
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
      # The endpoint moves when its holder is deleted, and the default of ten seconds would leave that Node behind.
      deletion: {nodeDeletionTimeoutSeconds: 300}
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: ProxmoxMachineTemplate
        name: "${CLUSTER_NAME}-control"
  kubeadmConfigSpec:
    files:
      - path: /etc/kubernetes/manifests/kube-vip.yaml
        content: |
          apiVersion: v1
          kind: Pod
          metadata: {name: kube-vip, namespace: kube-system}
          spec:
            hostNetwork: true
            hostAliases: [{ip: 127.0.0.1, hostnames: [kubernetes]}]
            containers:
              - name: kube-vip
                image: "${KUBE_VIP_IMAGE:=ghcr.io/kube-vip/kube-vip:v0.9.2}"
                args: [manager, --controlplane, --arp, --prometheusHTTPServer=,
                  "--address=${CONTROL_PLANE_HOST}", "--port=${CONTROL_PLANE_PORT:=6443}",
                  --leaderElection, --leaseDuration=15, --leaseRenewDuration=10, --leaseRetry=2]
                resources: {requests: {cpu: 100m}}
                securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
                volumeMounts: [{name: kubeconfig, mountPath: /etc/kubernetes/admin.conf, readOnly: true}]
            volumes:
              - {name: kubeconfig, hostPath: {path: /etc/kubernetes/admin.conf, type: File}}
    preKubeadmCommands:
      # Since 1.29, `kubeadm init` needs the endpoint before it can give admin.conf its rights.
      - |
        if [ -f /run/kubeadm/kubeadm.yaml ] && kubeadm init phase kubeconfig --help | grep -q super-admin; then
          sed -i /hostPath/s/admin.conf/super-admin.conf/ /etc/kubernetes/manifests/kube-vip.yaml
        fi
      - test "${LOAD_BALANCER_TARGET_PORT:=none}" = none || rm /etc/kubernetes/manifests/kube-vip.yaml
    initConfiguration:
      # kube-vip only holds the address, so the API server itself listens on the endpoint's port.
      localAPIEndpoint: &api
        bindPort: ${LOAD_BALANCER_TARGET_PORT:=${CONTROL_PLANE_PORT:=6443}}
      nodeRegistration: &node
        kubeletExtraArgs:
          - {name: provider-id, value: "proxmox://{{ ds.meta_data.instance_id }}"}
    joinConfiguration:
      controlPlane: {localAPIEndpoint: *api}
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
      pool: ${PROXMOX_POOL:=""}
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
