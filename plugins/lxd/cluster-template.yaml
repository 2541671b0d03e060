# A kubeadm cluster in LXD or Incus, from an image with cloud-init, containerd and kubeadm.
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
    kind: LXDCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LXDCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  controlPlaneEndpoint: {host: "${CONTROL_PLANE_HOST}", port: ${CONTROL_PLANE_PORT:=6443}}
  secretName: "${LXD_CREDENTIALS:=lxd}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LXDMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control"
spec:
  template:
    spec:
      image: {alias: "${LXD_IMAGE}"}
      type: "${LXD_INSTANCE_TYPE:=container}"
      profiles: ["${LXD_PROFILE:=default}"]
      cpus: ${LXD_CONTROL_PLANE_CPUS:=2}
      memory: "${LXD_CONTROL_PLANE_MEMORY:=4GiB}"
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
        kind: LXDMachineTemplate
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
      - path: /run/kubeadm/kube-proxy.yaml
        content: |
          ---
          apiVersion: kubeproxy.config.k8s.io/v1alpha1
          kind: KubeProxyConfiguration
          conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
    preKubeadmCommands:
      # Since 1.29, `kubeadm init` needs the endpoint before it can give admin.conf its rights.
      - |
        if [ -f /run/kubeadm/kubeadm.yaml ] && kubeadm init phase kubeconfig --help | grep -q super-admin; then
          sed -i /hostPath/s/admin.conf/super-admin.conf/ /etc/kubernetes/manifests/kube-vip.yaml
        fi
      - test "${LOAD_BALANCER_TARGET_PORT:=none}" = none || rm /etc/kubernetes/manifests/kube-vip.yaml
      # In an unprivileged container, containerd may neither lower an OOM score nor load a profile.
      - |
        if systemd-detect-virt --private-users; then
          (containerd config dump || containerd config default) >/run/containerd.toml
          sed -Ei '/restrict_oom_score_adj|disable_apparmor/s/false/true/' /run/containerd.toml
          install -D -m 644 /run/containerd.toml /etc/containerd/config.toml
          systemctl restart containerd
        fi
      # Nor may kube-proxy change the kernel's connection tracking.
      - |
        if [ -f /run/kubeadm/kubeadm.yaml ]; then
          cat /run/kubeadm/kube-proxy.yaml >>/run/kubeadm/kubeadm.yaml
        fi
    initConfiguration:
      # kube-vip only holds the address, so the API server itself listens on the endpoint's port.
      localAPIEndpoint: &api
        bindPort: ${LOAD_BALANCER_TARGET_PORT:=${CONTROL_PLANE_PORT:=6443}}
      nodeRegistration: &node
        # A container sees the kernel's options only in part, and may see its host's swap.
        ignorePreflightErrors: [SystemVerification]
        kubeletExtraArgs:
          - {name: provider-id, value: "lxd://{{ v1.local_hostname }}"}
          - {name: feature-gates, value: KubeletInUserNamespace=true}
          - {name: fail-swap-on, value: "false"}
    joinConfiguration:
      controlPlane: {localAPIEndpoint: *api}
      nodeRegistration: *node
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LXDMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      image: {alias: "${LXD_IMAGE}"}
      type: "${LXD_INSTANCE_TYPE:=container}"
      profiles: ["${LXD_PROFILE:=default}"]
      cpus: ${LXD_WORKER_CPUS:=2}
      memory: "${LXD_WORKER_MEMORY:=4GiB}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-workers"
spec:
  template:
    spec:
      preKubeadmCommands:
        # In an unprivileged container, containerd may neither lower an OOM score nor load a profile.
        - |
          if systemd-detect-virt --private-users; then
            (containerd config dump || containerd config default) >/run/containerd.toml
            sed -Ei '/restrict_oom_score_adj|disable_apparmor/s/false/true/' /run/containerd.toml
            install -D -m 644 /run/containerd.toml /etc/containerd/config.toml
            systemctl restart containerd
          fi
      joinConfiguration:
        nodeRegistration:
          # A container sees the kernel's options only in part, and may see its host's swap.
          ignorePreflightErrors: [SystemVerification]
          kubeletExtraArgs:
            - {name: provider-id, value: "lxd://{{ v1.local_hostname }}"}
            - {name: feature-gates, value: KubeletInUserNamespace=true}
            - {name: fail-swap-on, value: "false"}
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
        kind: LXDMachineTemplate
        name: "${CLUSTER_NAME}-workers"
