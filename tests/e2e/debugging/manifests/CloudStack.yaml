apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
kind: CloudStackCluster
metadata: {name: main}
spec:
  controlPlaneEndpoint: {host: "", port: 6443}
  failureDomains:
    - name: east
      acsEndpoint: {name: credentials, namespace: default}
      zone: {name: zone1, network: {name: nodes}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta3
kind: CloudStackMachine
metadata: {name: control}
spec: {offering: {name: Medium Instance}, template: {name: ubuntu-2404-kube}}
