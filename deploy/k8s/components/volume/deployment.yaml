apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
spec:
  replicas: 1
  template:
    spec:
      # A ReadWriteOnce claim can be shared only on one node.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/component: gateway}
      securityContext:
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: reconciler
          env:
            # The gateway's own path: absolute locators hold it.
            - {name: RECONCILER_LOCAL_ROOT, value: /app/uploads}
          volumeMounts:
            - {name: uploads, mountPath: /app/uploads}
      volumes:
        - name: uploads
          persistentVolumeClaim: {claimName: uploads}
