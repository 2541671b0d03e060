# The test fills in the capitals.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: main}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxCluster, name: main}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: control
  labels: {cluster.x-k8s.io/control-plane: ""}
spec:
  clusterName: main
  version: v1.34.3
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: ProxmoxMachine, name: control}
# The plugin waits for this before it removes the ISO and registers the VM in HA.
status:
  conditions:
    - {type: Available, status: "True", reason: Available, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData: CREDENTIALS
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxCluster
metadata: {name: main}
spec:
  controlPlaneEndpoint: {host: 192.0.2.9, port: 6443}
  credentialsRef: {name: credentials}
  allowedNodes: [pve2]
  ipv4Config: {addresses: [192.0.2.10-192.0.2.99], prefix: 24, gateway: 192.0.2.1}
  dnsServers: [192.0.2.1]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2
kind: ProxmoxMachine
metadata: {name: control}
spec:
  templateSelector: {matchTags: [capi]}
  pool: capi
  tags: [control]
  numCores: 4
  memoryMiB: 1024
  disks:
    bootVolume: {disk: scsi0, sizeGb: 20}
    additionalVolumes: [{disk: scsi1, sizeGb: 5}]
  highAvailability: {enabled: IS_IN_HA}
  network: {networkDevices: [{bridge: vmbr0, mtu: 1400}]}
