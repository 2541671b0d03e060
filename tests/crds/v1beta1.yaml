# Cluster and Machine in the v1beta1 shape, with only the fields that providers and the
# stand-in for Cluster API use. They are for tests and the demo, not for a real cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters, categories: [cluster-api]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Endpoint, type: string, jsonPath: .spec.controlPlaneEndpoint.host}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                paused: {type: boolean}
                clusterNetwork: {type: object, x-kubernetes-preserve-unknown-fields: true}
                topology: {type: object, x-kubernetes-preserve-unknown-fields: true}
                controlPlaneEndpoint:
                  type: object
                  properties:
                    host: {type: string}
                    port: {type: integer}
                controlPlaneRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    uid: {type: string}
                infrastructureRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    uid: {type: string}
            status:
              type: object
              properties:
                phase: {type: string}
                infrastructureReady: {type: boolean}
                controlPlaneReady: {type: boolean}
                failureDomains:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      controlPlane: {type: boolean}
                      attributes: {type: object, additionalProperties: {type: string}}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      lastTransitionTime: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      severity: {type: string}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
  labels:
    clusterctl.cluster.x-k8s.io: ""
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines, categories: [cluster-api]}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: .spec.clusterName}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Node, type: string, jsonPath: .status.nodeRef.name}
        - {name: Provider ID, type: string, jsonPath: .spec.providerID}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [clusterName, bootstrap, infrastructureRef]
              properties:
                clusterName: {type: string}
                providerID: {type: string}
                failureDomain: {type: string}
                version: {type: string}
                bootstrap:
                  type: object
                  properties:
                    dataSecretName: {type: string}
                    configRef:
                      type: object
                      properties:
                        apiVersion: {type: string}
                        kind: {type: string}
                        name: {type: string}
                        namespace: {type: string}
                        uid: {type: string}
                infrastructureRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    uid: {type: string}
            status:
              type: object
              properties:
                phase: {type: string}
                infrastructureReady: {type: boolean}
                bootstrapReady: {type: boolean}
                nodeRef:
                  type: object
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
                    namespace: {type: string}
                    uid: {type: string}
                addresses:
                  type: array
                  items:
                    type: object
                    required: [type, address]
                    properties:
                      type: {type: string}
                      address: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      lastTransitionTime: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      severity: {type: string}
