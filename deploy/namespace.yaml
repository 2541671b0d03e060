# Whoever can write ConfigMaps here holds the host's RBAC.
apiVersion: v1
kind: Namespace
metadata:
  name: capwasm-system
