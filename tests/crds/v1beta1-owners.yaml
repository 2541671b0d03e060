# MachineSet and KubeadmControlPlane in the v1beta1 shape, with only the fields that providers
# read. They are for tests and the demo, not for a real cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: MachineSet, plural: machinesets, categories: [cluster-api]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                replicas: {type: integer}
            status:
              type: object
              properties:
                replicas: {type: integer}
                readyReplicas: {type: integer}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kubeadmcontrolplanes.controlplane.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: controlplane.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: KubeadmControlPlane, plural: kubeadmcontrolplanes, categories: [cluster-api]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                replicas: {type: integer}
            status:
              type: object
              properties:
                ready: {type: boolean}
                replicas: {type: integer}
                readyReplicas: {type: integer}
