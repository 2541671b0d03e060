# A cluster with one machine. sim-credentials.yaml has the Secret example-credentials.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: sample
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ExampleCluster
    name: sample
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ExampleCluster
metadata:
  name: sample
spec:
  credentials:
    name: example-credentials
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: sample-1
spec:
  clusterName: sample
  bootstrap:
    dataSecretName: sample-1-data
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: ExampleMachine
    name: sample-1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: ExampleMachine
metadata:
  name: sample-1
spec:
  image: debian-13
  credentials:
    name: example-credentials
---
# In a real cluster, a bootstrap provider such as kubeadm's writes this.
apiVersion: v1
kind: Secret
metadata:
  name: sample-1-data
type: cluster.x-k8s.io/secret
stringData:
  format: cloud-config
  value: |
    #cloud-config
    hostname: sample-1
