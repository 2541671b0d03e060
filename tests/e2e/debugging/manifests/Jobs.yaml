apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: JobsCluster
metadata: {name: main}
spec:
  controlPlaneEndpoint: {host: 10.9.0.2, port: 6443}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: JobsMachine
metadata: {name: control}
spec: {image: debian-13, pool: {name: addresses}, credentials: {name: credentials}}
---
apiVersion: ipam.cluster.x-k8s.io/v1alpha2
kind: InClusterIPPool
metadata: {name: addresses}
spec: {addresses: [10.9.0.10-10.9.0.99], prefix: 24, gateway: 10.9.0.1}
