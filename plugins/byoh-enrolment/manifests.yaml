# Agents ask for their certificates with a bootstrap token, or with the certificate that is to be
# renewed. The plugin lets each of them watch its own request.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-byoh-enrolment-requester
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm-byoh-enrolment-requester
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capwasm-byoh-enrolment-requester
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:bootstrappers:byoh"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "byoh:hosts"}
---
# RBAC cannot restrict what is created, and other approvers may act on it: many clusters give a
# kubelet's certificate to every member of system:bootstrappers who asks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-enrolment-requests
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [certificates.k8s.io]
        apiVersions: ["*"]
        resources: [certificatesigningrequests]
        operations: [CREATE]
  matchConditions:
    - name: from-an-agent
      expression: >-
        has(request.userInfo.groups) &&
        request.userInfo.groups.exists(g, g in ['system:bootstrappers:byoh', 'byoh:hosts'])
  validations:
    - expression: object.spec.signerName == 'kubernetes.io/kube-apiserver-client'
      message: an agent may ask only the signer kubernetes.io/kube-apiserver-client
      reason: Forbidden
    - expression: object.metadata.name.startsWith('byoh-csr-')
      message: an agent's request must be named byoh-csr-<host>
      reason: Forbidden
    # Otherwise an agent could occupy the one name under which another agent renews.
    - expression: >-
        !request.userInfo.username.startsWith('byoh:host:') ||
        object.metadata.name == 'byoh-csr-' + request.userInfo.username.substring(10)
      message: an agent that has a certificate may ask only for its own host
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-enrolment-requests
spec:
  policyName: capwasm-byoh-enrolment-requests
  validationActions: [Deny]
---
# This is a policy and not rules in the CRD, so that it also applies to the original provider's CRD.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capwasm-byoh-enrolment-kubeconfigs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [infrastructure.cluster.x-k8s.io]
        apiVersions: ["*"]
        resources: [bootstrapkubeconfigs]
        operations: [CREATE, UPDATE]
  matchConditions:
    # An object from before the policy can still be labelled and deleted.
    - name: spec-is-new
      expression: oldObject == null || object.?spec != oldObject.?spec
  variables:
    - name: server
      expression: object.?spec.?apiserver.orValue('')
    - name: authority
      expression: >-
        object.?spec[?'certificate-authority-data'].orValue('').replace('\n', '').replace('\r', '')
  validations:
    - expression: >-
        variables.server.matches(r'^https://([\w.-]+|\[[0-9A-Fa-f:.]+\]):[1-9][0-9]{0,4}(/[\w.~%/-]*)?$') &&
        isURL(variables.server) && int(url(variables.server).getPort()) <= 65535
      message: spec.apiserver must be https://host:port
    # CEL cannot decode base64 here. These are a certificate's first line at each of the
    # three offsets that it can have.
    - expression: >-
        variables.authority.matches('^[A-Za-z0-9+/]+={0,2}$') && size(variables.authority) % 4 == 0 &&
        ['LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t', '0tLS0tQkVHSU4gQ0VSVElGSUNBVEUtLS0tL',
        'tLS0tLUJFR0lOIENFUlRJRklDQVRFLS0tLS'].exists(line, variables.authority.contains(line))
      message: spec.certificate-authority-data must be PEM certificates, encoded in base64
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: capwasm-byoh-enrolment-kubeconfigs
spec:
  policyName: capwasm-byoh-enrolment-kubeconfigs
  validationActions: [Deny]
