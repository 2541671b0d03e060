# A kubeadm cluster on an isolated network, which the plugin makes if it is missing. CloudStack's
# load balancer serves the endpoint. For a shared network, take the template with kube-vip.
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
    kind: CloudStackCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
kind: CloudStackCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint:
    host: ${CONTROL_PLANE_HOST:=""}
    port: ${CONTROL_PLANE_PORT:=6443}
  failureDomains:
    - name: first
      acsEndpoint: {namespace: "${NAMESPACE}", name: "${CLOUDSTACK_CREDENTIALS:=cloudstack}"}
      zone:
        name: "${CLOUDSTACK_ZONE}"
        network: {name: "${CLOUDSTACK_NETWORK}"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
kind: CloudStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  template:
    spec:
      offering: {name: "${CLOUDSTACK_CONTROL_PLANE_OFFERING}"}
      template: {name: "${CLOUDSTACK_TEMPLATE}"}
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
        kind: CloudStackMachineTemplate
        name: "${CLUSTER_NAME}-control"
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration: &node
        name: "{{ ds.meta_data.hostname }}"
        kubeletExtraArgs:
          - {name: provider-id, value: "cloudstack:///{{ ds.meta_data.instance_id }}"}
    joinConfiguration:
      nodeRegistration: *node
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
kind: CloudStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      offering: {name: "${CLOUDSTACK_WORKER_OFFERING}"}
      template: {name: "${CLOUDSTACK_TEMPLATE}"}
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
          name: "{{ ds.meta_data.hostname }}"
          kubeletExtraArgs:
            - {name: provider-id, value: "cloudstack:///{{ ds.meta_data.instance_id }}"}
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
        kind: CloudStackMachineTemplate
        name: "${CLUSTER_NAME}-workers"
