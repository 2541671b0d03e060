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
  disks: {bootVolume: {disk: scsi0, sizeGb: 20}}
  network: {networkDevices: [{bridge: vmbr0, mtu: 1400}]}
