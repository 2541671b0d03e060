# A Talos cluster on Sidero's Servers. It needs the Talos bootstrap and control plane providers.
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
    kind: MetalCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: TalosControlPlane
    name: "${CLUSTER_NAME}-control"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: MetalCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint: {host: "${CONTROL_PLANE_HOST}", port: ${CONTROL_PLANE_PORT:=6443}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: MetalMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  template:
    spec:
      serverClassRef: {kind: ServerClass, name: "${METAL_CONTROL_PLANE_CLASS:=any}"}
---
apiVersion: controlplane.cluster.x-k8s.io/v1alpha3
kind: TalosControlPlane
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  version: "${KUBERNETES_VERSION}"
  infrastructureTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
    kind: MetalMachineTemplate
    name: "${CLUSTER_NAME}-control"
  controlPlaneConfig:
    controlplane: {generateType: controlplane, talosVersion: "${TALOS_VERSION}"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: MetalMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      serverClassRef: {kind: ServerClass, name: "${METAL_WORKER_CLASS:=any}"}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1alpha3
kind: TalosConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec: {generateType: worker, talosVersion: "${TALOS_VERSION}"}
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
          kind: TalosConfigTemplate
          name: "${CLUSTER_NAME}-workers"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: MetalMachineTemplate
        name: "${CLUSTER_NAME}-workers"
