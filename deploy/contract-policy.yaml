# A CRD that is applied over another replaces the schema, but keeps the labels that it does not
# have itself. Cluster API trusts the label of its v1beta2 contract, so over an older schema it
# would wait for ever for a field that the API server drops. The policy refuses only an update
# that breaks the contract for a version that met it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-contract-label
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: cluster.x-k8s.io/v1beta2, operator: Exists}
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: [v1]
        resources: [customresourcedefinitions]
        operations: [UPDATE]
  variables:
    # For each version that the label lists, the schemas of its status before and after.
    - name: statuses
      expression: >-
        object.metadata.?labels[?'cluster.x-k8s.io/v1beta2'].orValue('').split('_').map(name,
          [oldObject, object].map(crd,
            crd.spec.versions.filter(version, version.name == name)[?0]
              .schema.openAPIV3Schema.properties.status.orValue({})))
  validations:
    - expression: >-
        variables.statuses.all(status,
          !status[0].?properties.initialization.hasValue() ||
          status[1].?properties.initialization.hasValue() ||
          status[1][?'x-kubernetes-preserve-unknown-fields'].orValue(false))
      messageExpression: >-
        'this schema lacks status.initialization, but the CRD would keep its label for the v1beta2
        contract, and Cluster API would wait for ever; to replace the CRD, first run: kubectl label
        crd ' + object.metadata.name + ' cluster.x-k8s.io/v1beta2-'
    - expression: >-
        variables.statuses.all(status,
          !status[0].?properties.initialization.hasValue() ||
          status[0].?properties.failureDomains.type.orValue('') == 'object' ||
          status[1].?properties.failureDomains.type.orValue('') != 'object')
      messageExpression: >-
        'this schema has a map in status.failureDomains, but the CRD would keep its label for the
        v1beta2 contract, and Cluster API would wait for ever; to replace the CRD, first run:
        kubectl label crd ' + object.metadata.name + ' cluster.x-k8s.io/v1beta2-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-contract-label
spec:
  policyName: capwasm-contract-label
  validationActions: [Deny]
