# What every provider's check starts from. The test fills in the capitals.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: main}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: PREFIXCluster, name: main}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: control
  labels: {cluster.x-k8s.io/control-plane: ""}
spec:
  clusterName: main
  version: v1.34.3
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: PREFIXMachine, name: control}
---
apiVersion: v1
kind: Secret
metadata: {name: credentials}
stringData: CREDENTIALS
