apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ByoCluster
metadata: {name: main}
spec: {controlPlaneEndpoint: {host: 192.0.2.9, port: 6443}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ByoMachine
metadata: {name: control}
spec:
  installerRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: K8sInstallerConfigTemplate
    name: ubuntu
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: K8sInstallerConfigTemplate
metadata: {name: ubuntu}
spec: {template: {spec: {bundleRepo: registry.example/bundles, bundleType: k8s}}}
---
# The status and the Node are what its agent would bring about.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: ByoHost
metadata: {name: edge}
spec: {}
status:
  hostinfo: {osname: linux, osimage: Ubuntu 24.04.1 LTS, architecture: amd64}
  conditions: [{type: K8sNodeBootstrapSucceeded, status: "True", lastTransitionTime: "2026-01-01T00:00:00Z"}]
---
apiVersion: v1
kind: Node
metadata: {name: edge}
