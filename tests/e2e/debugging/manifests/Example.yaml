apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ExampleCluster
metadata: {name: main}
spec: {credentials: {name: credentials}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ExampleMachine
metadata: {name: control}
spec: {image: debian-13, credentials: {name: credentials}}
