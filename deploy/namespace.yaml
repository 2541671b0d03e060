# Whoever can write ConfigMaps here holds the host's RBAC.
apiVersion: v1
kind: Namespace
metadata:
  name: capwasm-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
