apiVersion: apps/v1
kind: Deployment
metadata:
  name: capwasm
  namespace: capwasm-system
spec:
  # The host elects no leader, so two must never run at once.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: capwasm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: capwasm
    spec:
      serviceAccountName: capwasm
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: manager
          # No image is published. Set this to one of yours with capwasm on its PATH.
          image: capwasm:0.1.0
          command: [capwasm, run, --cache-dir=/cache]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /cache
      volumes:
        - name: cache
          emptyDir: {}
