apiVersion: apps/v1
kind: Deployment
metadata:
  name: capwasm
  namespace: capwasm-system
spec:
  replicas: 2
  strategy:
    # A new Pod is ready once it has compiled the plugins. Only then does an old one go.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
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
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: capwasm
      containers:
        - name: manager
          # `make dist` writes this image to dist/image.tar.
          image: capwasm:0.1.0
          # Not in args, which an overlay that adds a flag replaces whole.
          command:
            [capwasm, run, --leader-elect, --cache-dir=/cache, --plugin-namespace=$(POD_NAMESPACE)]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: health, containerPort: 9440}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # Compiling may take half, and passes --memory-budget. The rest is for caches,
            # and holds the shares that docs/reference/limits.md lets one namespace fill.
            limits: {memory: 6Gi}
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: capwasm
  namespace: capwasm-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: capwasm
