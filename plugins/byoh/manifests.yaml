# Who may write a ByoHost: its own agent, and whoever has the verb `manage` on it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-host-writers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [byohosts, byohosts/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    # It removes the finalizers of a foreground or orphaning deletion.
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in [
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:kube-controller-manager'])
  validations:
    - expression: >-
        request.userInfo.username == 'byoh:host:' + object.metadata.name ||
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
          .namespace(request.namespace).name(object.metadata.name).check('manage').allowed()
      reason: Forbidden
      message: only its own agent may write a ByoHost, or a user with the verb manage on byohosts
      messageExpression: >-
        request.userInfo.username + ' may not write ByoHost ' + object.metadata.name +
        ': only its own agent may, or a user with the verb manage on byohosts'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-host-writers
spec:
  policyName: capwasm-byoh-host-writers
  validationActions: [Deny]
---
# A host in use cannot be deleted. One that is released, or whose machine the plugin has
# found gone, can: its agent may never come back to clear machineRef.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-host-in-use
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [byohosts]
        operations: [DELETE]
  variables:
    - name: annotations
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        !oldObject.?status.?machineRef.hasValue() ||
        'byoh.infrastructure.cluster.x-k8s.io/unregistering' in variables.annotations ||
        ('byoh.capwasm.cluster.x-k8s.io/machine-gone' in variables.annotations &&
          variables.annotations['byoh.capwasm.cluster.x-k8s.io/machine-gone'] ==
            oldObject.status.machineRef.?uid.orValue(''))
      reason: Forbidden
      message: a ByoHost cannot be deleted while its machineRef is set; delete its Machine first
    # A namespace's deletion would otherwise take the request away before the agent has seen it.
    - expression: >-
        !('byoh.infrastructure.cluster.x-k8s.io/unregistering' in variables.annotations) ||
        !has(namespaceObject.metadata.deletionTimestamp)
      reason: Forbidden
      message: >-
        a released ByoHost outlasts its namespace until its agent has reset the computer; if the agent
        is gone, remove the annotation byoh.infrastructure.cluster.x-k8s.io/unregistering
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-host-in-use
spec:
  policyName: capwasm-byoh-host-in-use
  validationActions: [Deny]
---
# Makes the operator such a user, under whichever account holds the ClusterRole capwasm.
# Bind it to others who are to label hosts. The verb alone allows no request.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-manage-hosts
  labels:
    capwasm.cluster.x-k8s.io/aggregate-to-host: "true"
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts]
    verbs: [manage]
---
# The original's manager goes on working before a takeover, and after it is handed back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-original-manages-hosts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-manage-hosts}
subjects:
  # As a user, since clusterctl would rewrite the namespace of a ServiceAccount.
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:serviceaccount:byoh-system:byoh-controller-manager
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-agent
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts]
    verbs: [get, list, watch, create, update, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts/status]
    verbs: [get, update, patch]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, update, patch]
  # For an agent that renews with its own certificate.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [get, list, watch, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "byoh:hosts"}
---
# An agent fetches its bootstrap data and scripts from its machine's namespace. This lets
# every agent read any Secret whose name it knows, so it stands apart: a site can replace
# the binding with RoleBindings in the namespaces that hold ByoMachines.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-agent-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-agent-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-agent-secrets}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "byoh:hosts"}
