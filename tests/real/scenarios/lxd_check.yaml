# What `capwasm check` runs the LXD plugin on. The scenario fills in the capitals.
apiVersion: v1
kind: Secret
metadata: {name: lxd}
stringData: CREDENTIALS
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: main}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: LXDCluster, name: main}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LXDCluster
metadata: {name: main}
spec:
  controlPlaneEndpoint: {host: 198.51.100.2, port: 6443}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: worker}
spec:
  clusterName: main
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: LXDMachine, name: worker}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: LXDMachine
metadata: {name: worker}
spec:
  image: {alias: tiny}
