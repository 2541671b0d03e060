apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: MetalCluster
metadata: {name: main}
spec: {controlPlaneEndpoint: {host: 192.0.2.9, port: 6443}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha3
kind: MetalMachine
metadata: {name: control}
spec: {serverClassRef: {name: any}}
---
# The plugin would make it, and it is meant to outlast the cluster.
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata: {name: any}
spec: {}
---
# Two, so that taking a second would show. The status is what the metal manager would report.
apiVersion: metal.sidero.dev/v1alpha2
kind: Server
metadata: {name: first}
spec: {accepted: true}
status: {isClean: true}
---
apiVersion: metal.sidero.dev/v1alpha2
kind: Server
metadata: {name: second}
spec: {accepted: true}
status: {isClean: true}
---
apiVersion: v1
kind: Node
metadata:
  name: first
  labels: {metal.sidero.dev/uuid: first}
