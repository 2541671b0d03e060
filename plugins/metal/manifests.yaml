# The class of all accepted, uncordoned Servers.
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata:
  name: any
spec: {}
---
# A Server that is copied from a management cluster or a backup has lost its status, and may arrive
# before its binding. If it is accepted, the metal manager wipes it at once. The policy recognises
# a copy by the plugin's annotation, or by the finalizer, which the metal manager adds too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-metal-copied-server
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [metal.sidero.dev]
        apiVersions: ["*"]
        resources: [servers]
        operations: [CREATE]
  variables:
    - name: isCopy
      expression: >-
        'clusterctl.cluster.x-k8s.io/block-move' in object.metadata.?annotations.orValue({}) ||
        'storage.finalizers.server.k8s.io' in object.metadata.?finalizers.orValue([])
  validations:
    - expression: "!variables.isCopy || !object.?spec.?accepted.orValue(false)"
      reason: Forbidden
      message: >-
        this Server is a copy from a management cluster or a backup, and the metal manager
        could wipe it under a running machine; create it with spec.accepted false, and accept
        it once the ServerBindings are here and no other metal manager has it accepted
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-metal-copied-server
spec:
  policyName: capwasm-metal-copied-server
  validationActions: [Deny]
