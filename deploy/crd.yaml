apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: wasmplugins.capwasm.cluster.x-k8s.io
spec:
  group: capwasm.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: WasmPlugin
    listKind: WasmPluginList
    plural: wasmplugins
    singular: wasmplugin
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Serving, type: string, jsonPath: '.status.conditions[?(@.type=="Serving")].status'}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Revision, type: string, jsonPath: .status.revision}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
        - {name: Canary, type: string, jsonPath: .status.canary.revision, priority: 1}
        - {name: Site, type: string, jsonPath: .status.site, priority: 1}
        - {name: Shard, type: string, jsonPath: .status.shard, priority: 1}
      schema:
        openAPIV3Schema:
          description: How a plugin is doing. The host keeps one for each plugin ConfigMap; edit that, not this.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              properties:
                digest:
                  description: The digest of the running revision.
                  type: string
                revision:
                  description: The start of that digest.
                  type: string
                version:
                  description: The version that the running revision says it is.
                  type: string
                wantedDigest:
                  description: The digest in plugin.yaml.
                  type: string
                site:
                  description: The ConfigMap that the host takes site.yaml from, if there is one.
                  type: string
                settings:
                  description: The settings of the running revision. Values that may be secret are hidden.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                grants:
                  description: What the running revision may do now.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                rolledBackIn:
                  description: The namespaces in which the running revision kept failing.
                  type: array
                  items: {type: string}
                shard:
                  description: The --namespace and --watch-filter of the hosts that report this, if they have any.
                  type: string
                canary:
                  description: The same of the canary, with the Clusters that it serves.
                  type: object
                  properties:
                    digest: {type: string}
                    revision: {type: string}
                    version: {type: string}
                    wantedDigest: {type: string}
                    clusterSelector: {type: string}
                    settings: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    grants: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    rolledBackIn: {type: array, items: {type: string}}
                controllers:
                  description: The kinds that are being reconciled.
                  type: array
                  items: {type: string}
                claims:
                  description: The kinds that no other plugin may hold a finalizer or a role on.
                  type: array
                  items:
                    type: object
                    required: [group, kind, role]
                    properties:
                      group: {type: string}
                      kind: {type: string}
                      role: {type: string}
                      finalizer: {type: string}
                conditions:
                  description: Ready is about the wanted revision, Serving about any, and Canary about a canary.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inquiries.capwasm.cluster.x-k8s.io
spec:
  group: capwasm.cluster.x-k8s.io
  scope: Namespaced
  names:
    kind: Inquiry
    listKind: InquiryList
    plural: inquiries
    singular: inquiry
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          description: A question from `capwasm explain` about an object of this namespace. It lasts a minute at most.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [kind, name]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: an Inquiry is answered once; make another}
              properties:
                kind:
                  description: A kind or its plural in any case, and optionally its group after a dot.
                  type: string
                  maxLength: 320
                name: {type: string, maxLength: 253}
                namespace:
                  description: The object's namespace. It counts only for an Inquiry in the plugin namespace.
                  type: string
                  maxLength: 63
            status:
              type: object
              properties:
                answers:
                  description: By shard, what `capwasm explain -o json` prints.
                  type: object
                  additionalProperties: {type: object, x-kubernetes-preserve-unknown-fields: true}
