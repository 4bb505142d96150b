apiVersion: apps/v1
kind: Deployment
metadata:
  name: reconciler
spec:
  replicas: 2
  template:
    spec:
      serviceAccountName: moduly
      containers:
        - name: reconciler
          env:
            - name: RECONCILER_DATABASE_URL
              valueFrom: {secretKeyRef: {name: reconciler-worker, key: url, optional: false}}
            - {name: PGHOST, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_HOST}}}
            - {name: PGPORT, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_PORT}}}
            - {name: PGDATABASE, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_NAME}}}
            - name: RECONCILER_S3_BUCKET
              valueFrom: {configMapKeyRef: {name: moduly-config, key: S3_BUCKET_NAME, optional: true}}
            - name: AWS_DEFAULT_REGION
              valueFrom: {configMapKeyRef: {name: moduly-config, key: AWS_REGION, optional: true}}
