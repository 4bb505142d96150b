apiVersion: batch/v1
kind: Job
metadata:
  name: reconciler-migrate
  labels: {app.kubernetes.io/name: reconciler}
spec:
  backoffLimit: 3
  # A Job cannot be changed, so it must be gone before the next release is applied.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Service links would add variables that begin with RECONCILER_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: migrate
          image: reconciler
          args: [migrate]
          env:
            - name: RECONCILER_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: reconciler-migrate, key: url}
          resources:
            requests: {cpu: 50m, memory: 96Mi}
            limits: {memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
