# The class of all accepted, uncordoned Servers.
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata:
  name: any
spec: {}
---
# Our CRD refuses changes to a template by itself. Sidero's left that to a webhook in the
# controller that this plugin replaces, so this policy does it there.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-metal-immutable-templates
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1alpha3]
        resources: [metalmachinetemplates]
        operations: [UPDATE]
  matchConditions:
    # Cluster API tries a change as a dry run, to learn whether it needs a new template.
    - name: not-a-topology-dry-run
      expression: >-
        !(has(request.dryRun) && request.dryRun && has(object.metadata.annotations)
        && 'topology.cluster.x-k8s.io/dry-run' in object.metadata.annotations)
  validations:
    - expression: object.?spec == oldObject.?spec
      message: the spec of a MetalMachineTemplate is immutable; create a new template instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-metal-immutable-templates
spec:
  policyName: capwasm-metal-immutable-templates
  validationActions: [Deny]
