apiVersion: v1
kind: ServiceAccount
metadata:
  name: capwasm
  namespace: capwasm-system
---
# Each plugin brings a ClusterRole with this label, as `capwasm pack` prints it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        capwasm.cluster.x-k8s.io/aggregate-to-host: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-base
  labels:
    capwasm.cluster.x-k8s.io/aggregate-to-host: "true"
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machines]
    verbs: [get, list, watch]
  # Kubeconfigs and bootstrap data, and the finalizer that holds credentials. Only their
  # metadata is listed and watched.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
  # Their labels say what is shared with them, and where a provider is installed.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # To tell a provider's namespace from a tenant's, if a Lease there has a rival's name.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [capwasm.cluster.x-k8s.io]
    resources: [inquiries]
    verbs: [get, list, watch, delete]
  - apiGroups: [capwasm.cluster.x-k8s.io]
    resources: [inquiries/status]
    verbs: [patch]
  # To find out who asks for /metrics and whether they may, and what a rival's account may do.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capwasm
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capwasm
subjects:
  - kind: ServiceAccount
    name: capwasm
    namespace: capwasm-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capwasm
  namespace: capwasm-system
rules:
  # The plugins, the host's copies of their last good revisions, and its records.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [capwasm.cluster.x-k8s.io]
    resources: [wasmplugins]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [capwasm.cluster.x-k8s.io]
    resources: [wasmplugins/status]
    verbs: [patch]
  # Recordings.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch]
  # Leader election. A Lease's name depends on --namespace and --watch-filter.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capwasm
  namespace: capwasm-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capwasm
subjects:
  - kind: ServiceAccount
    name: capwasm
    namespace: capwasm-system
---
# What `capwasm explain` takes. Whoever may edit a namespace has it there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-explain
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [capwasm.cluster.x-k8s.io]
    resources: [inquiries]
    verbs: [create, get, delete]
