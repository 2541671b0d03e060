# A ByoHost may be written only by its own agent, and by users with the verb `manage` on it. An agent
# that signs in with a token has no host's name. An administrator gives it the verb `represent` in all
# namespaces, which no tenant can do, and RBAC decides in which of them it may write.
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
    # The garbage collector removes the finalizers of a foreground or orphaning deletion.
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in [
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:kube-controller-manager'])
  variables:
    - name: isAgent
      expression: >-
        request.userInfo.username == 'byoh:host:' + object.metadata.name ||
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
          .check('represent').allowed()
  validations:
    - expression: >-
        variables.isAgent ||
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
          .namespace(request.namespace).name(object.metadata.name).check('manage').allowed()
      reason: Forbidden
      message: only its own agent may write a ByoHost, or a user with the verb manage on byohosts
      messageExpression: >-
        request.userInfo.username + ' may not write ByoHost ' + object.metadata.name +
        ': only its own agent may, or a user with the verb manage on byohosts;' +
        ' an agent with a token needs the ClusterRole capwasm-byoh-token-agent'
    # The plugin takes status.network as proof that an agent of this name has registered here.
    - expression: >-
        oldObject == null || object.?status.?network == oldObject.?status.?network ||
        variables.isAgent ||
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
          .check('manage').allowed()
      reason: Forbidden
      message: >-
        only its own agent may change status.network, or a user with the verb manage on byohosts
        in all namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-host-writers
spec:
  policyName: capwasm-byoh-host-writers
  validationActions: [Deny]
---
# An agent registers, reports, and frees its host when it is asked to. It cannot attach the
# host, share it, relabel it or point it at a Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-agent-writes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [byohosts, byohosts/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-an-agent
      expression: >-
        request.userInfo.username.startsWith('byoh:host:') ||
        (authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
           .check('represent').allowed() &&
         !authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
           .namespace(request.namespace).name(object.metadata.name).check('manage').allowed())
  variables:
    - name: old
      expression: "oldObject == null ? dyn({'metadata': {}}) : oldObject"
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: oldLabels
      expression: variables.old.metadata.?labels.orValue({})
    - name: annotations
      expression: object.metadata.?annotations.orValue({})
    - name: oldAnnotations
      expression: variables.old.metadata.?annotations.orValue({})
    - name: isReleased
      expression: "'byoh.infrastructure.cluster.x-k8s.io/unregistering' in variables.oldAnnotations"
    # The labels and annotations that an agent removes when it has cleaned up.
    - name: claimKeys
      expression: >-
        ['cluster.x-k8s.io/cluster-name',
         'byoh.infrastructure.cluster.x-k8s.io/byomachine-name',
         'byoh.infrastructure.cluster.x-k8s.io/bundle-registry',
         'byoh.infrastructure.cluster.x-k8s.io/endpointip',
         'byoh.infrastructure.cluster.x-k8s.io/k8sversion',
         'byoh.infrastructure.cluster.x-k8s.io/unregistering']
    # The labels that Platform9's agent sets whenever it starts.
    - name: systemKeys
      expression: >-
        ['byoh.infrastructure.cluster.x-k8s.io/architecture',
         'byoh.infrastructure.cluster.x-k8s.io/os-family']
  validations:
    - expression: >-
        variables.labels.all(key, key in variables.systemKeys || (oldObject == null
          ? !(key in variables.claimKeys) && !key.contains('capwasm.cluster.x-k8s.io/')
          : key in variables.oldLabels && variables.oldLabels[key] == variables.labels[key]))
      reason: Forbidden
      message: >-
        an agent may set labels other than its architecture and os-family only when it registers, and
        none that belongs to a claim
    - expression: >-
        variables.annotations.all(key,
          key in variables.oldAnnotations && variables.oldAnnotations[key] == variables.annotations[key])
      reason: Forbidden
      message: an agent may not set annotations
    - expression: >-
        variables.oldLabels.all(key,
          key in variables.labels || (variables.isReleased && key in variables.claimKeys)) &&
        variables.oldAnnotations.all(key,
          key in variables.annotations || (variables.isReleased && key in variables.claimKeys))
      reason: Forbidden
      message: an agent may remove only the labels and annotations of a claim, once its host is released
    - expression: >-
        ['bootstrapSecret', 'installationSecret', 'uninstallationSecret'].all(field,
          object.?spec[?field] == variables.old.?spec[?field] ||
          (variables.isReleased && !object.?spec[?field].hasValue()))
      reason: Forbidden
      message: an agent may only remove its host's references to Secrets, once the host is released
    # The agent clears machineRef after its other writes, when the host is no longer released.
    - expression: >-
        !object.?status.?machineRef.hasValue() ||
        object.?status.?machineRef == variables.old.?status.?machineRef
      reason: Forbidden
      message: an agent may only remove status.machineRef
    - expression: >-
        object.metadata.?ownerReferences == variables.old.metadata.?ownerReferences &&
        object.metadata.?finalizers == variables.old.metadata.?finalizers
      reason: Forbidden
      message: an agent may not change its host's owners or finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-agent-writes
spec:
  policyName: capwasm-byoh-agent-writes
  validationActions: [Deny]
---
# An agent records events on its own host alone. The right to watch it, which the plugin gives,
# shows which namespace that host is in.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-agent-events
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [events]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username.startsWith('byoh:host:')
  validations:
    - expression: >-
        [object, oldObject].all(event, event == null ||
          (event.involvedObject.?kind.orValue('') == 'ByoHost' &&
           'byoh:host:' + event.involvedObject.?name.orValue('') == request.userInfo.username)) &&
        authorizer.group('infrastructure.cluster.x-k8s.io').resource('byohosts')
          .namespace(request.namespace).name(object.involvedObject.name).check('watch').allowed()
      reason: Forbidden
      message: an agent may record events only on its own ByoHost
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-agent-events
spec:
  policyName: capwasm-byoh-agent-events
  validationActions: [Deny]
---
# A certificate names a host and no namespace, so each name is reserved for one. A reservation is
# a binding of this policy that matches the name in all other namespaces. The plugins make them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-reserved-names
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [byohosts]
        operations: [CREATE]
  validations:
    - expression: "false"
      reason: Forbidden
      message: >-
        this host name is not available in this namespace; choose another, or have an administrator
        delete the binding that reserves it
---
# A host in use cannot be deleted. A host that is released, or whose machine no longer exists, can
# be deleted, because its agent may never come back to clear machineRef.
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
# Gives the verb `manage` to the operator, under whichever account holds the ClusterRole capwasm.
# Bind it to other users who need to label hosts. The verb alone allows no request.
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
# Lets the original provider's manager write hosts before a takeover, and after handing back to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-original-manages-hosts
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-manage-hosts}
subjects:
  # This is a User, since clusterctl would rewrite the namespace of a ServiceAccount.
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: system:serviceaccount:byoh-system:byoh-controller-manager
---
# The rights of all agents: registering a host, and the writes that the policies above restrict.
# The plugin lets each agent watch its own host, and get its own Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-agent
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts]
    verbs: [get, create, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-agent}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "byoh:hosts"}
---
# Makes a user an agent that signs in with a token. It counts only in a ClusterRoleBinding, and alone
# allows no request.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-token-agent
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts]
    verbs: [represent]
---
# The rights of such an agent, for a RoleBinding in the namespace of its hosts. Its hosts share the
# token, so the plugin cannot narrow these to one host and its Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-token-agent-namespace
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [byohosts/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
# Release 0.1.0 let every agent read every Secret through these two. They stay, empty, because
# `kubectl apply` deletes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-agent-secrets
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-agent-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: capwasm-byoh-agent-secrets}
subjects: []
