# Claims and addresses in the v1beta2 shape, and the pools of the in-cluster IPAM provider.
# They are for tests and the demo, not for a real cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipaddressclaims.ipam.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: ipam.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: IPAddressClaim, plural: ipaddressclaims, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [poolRef]
              properties:
                clusterName: {type: string}
                poolRef:
                  type: object
                  required: [apiGroup, kind, name]
                  properties:
                    apiGroup: {type: string}
                    kind: {type: string}
                    name: {type: string}
            status:
              type: object
              properties:
                addressRef:
                  type: object
                  properties:
                    name: {type: string}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ipaddresses.ipam.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: ipam.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: IPAddress, plural: ipaddresses, categories: [cluster-api]}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [address, claimRef, poolRef, prefix]
              properties:
                address: {type: string}
                prefix: {type: integer}
                gateway: {type: string}
                claimRef:
                  type: object
                  properties:
                    name: {type: string}
                poolRef:
                  type: object
                  required: [apiGroup, kind, name]
                  properties:
                    apiGroup: {type: string}
                    kind: {type: string}
                    name: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inclusterippools.ipam.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: ipam.cluster.x-k8s.io
  scope: Namespaced
  names: {kind: InClusterIPPool, plural: inclusterippools, categories: [cluster-api]}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [addresses, prefix]
              properties:
                addresses: {type: array, items: {type: string}}
                excludedAddresses: {type: array, items: {type: string}}
                prefix: {type: integer, minimum: 0, maximum: 128}
                gateway: {type: string}
                allocateReservedIPAddresses: {type: boolean}
                addressReuseGracePeriodSeconds: {type: integer, minimum: 0}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: globalinclusterippools.ipam.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: ipam.cluster.x-k8s.io
  scope: Cluster
  names: {kind: GlobalInClusterIPPool, plural: globalinclusterippools, categories: [cluster-api]}
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [addresses, prefix]
              properties:
                addresses: {type: array, items: {type: string}}
                excludedAddresses: {type: array, items: {type: string}}
                prefix: {type: integer, minimum: 0, maximum: 128}
                gateway: {type: string}
                allocateReservedIPAddresses: {type: boolean}
                addressReuseGracePeriodSeconds: {type: integer, minimum: 0}
