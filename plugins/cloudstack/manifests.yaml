# A rule in the template's CRD would also refuse the dry run by which Cluster API learns whether a
# ClusterClass needs a new template.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-cloudstack-immutable-template
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: [v1beta3]
        resources: [cloudstackmachinetemplates]
        operations: [UPDATE]
  matchConditions:
    - name: not-a-topology-dry-run
      expression: >-
        !(has(request.dryRun) && request.dryRun &&
          'topology.cluster.x-k8s.io/dry-run' in object.metadata.?annotations.orValue({}))
  variables:
    - {name: now, expression: "object.?spec.?template.?spec.orValue({})"}
    - {name: before, expression: "oldObject.?spec.?template.?spec.orValue({})"}
  validations:
    - expression: >-
        ['offering', 'template', 'diskOffering', 'sshKey', 'details', 'affinity', 'affinityGroupIDs'].all(field,
          field in variables.now
            ? field in variables.before && variables.now[field] == variables.before[field]
            : !(field in variables.before))
      message: >-
        offering, template, diskOffering, sshKey, details, affinity and affinityGroupIDs are
        immutable; create a new template instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-cloudstack-immutable-template
spec:
  policyName: capwasm-cloudstack-immutable-template
  validationActions: [Deny]
