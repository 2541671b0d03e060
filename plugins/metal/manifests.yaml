# The class of all accepted, uncordoned Servers.
apiVersion: metal.sidero.dev/v1alpha2
kind: ServerClass
metadata:
  name: any
spec: {}
