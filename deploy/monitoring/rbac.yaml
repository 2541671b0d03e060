# Bind this to the ServiceAccount of whatever scrapes the host.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capwasm-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
