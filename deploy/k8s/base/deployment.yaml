apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
  labels: {app.kubernetes.io/name: reconciler}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: daemon}
    spec:
      serviceAccountName: reconciler
      # RECONCILER_SHUTDOWN_SECONDS, and up to 10 more for releasing leases and closing.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Service links would add variables that begin with RECONCILER_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: reconciler
          image: reconciler
          args: [run]
          envFrom:
            - configMapRef: {name: reconciler}
          env:
            - name: RECONCILER_HTTP_HOST
              value: 0.0.0.0
            - name: RECONCILER_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: reconciler-worker, key: url}
          ports:
            - {name: http, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # Leaves room for a command run with kubectl exec.
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
