apiVersion: batch/v1
kind: Job
metadata:
  name: reconciler-migrate
spec:
  template:
    spec:
      containers:
        - name: migrate
          env:
            # Without this Secret, the host's own login below is used.
            - name: RECONCILER_DATABASE_URL
              valueFrom: {secretKeyRef: {name: reconciler-migrate, key: url, optional: true}}
            - {name: PGHOST, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_HOST}}}
            - {name: PGPORT, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_PORT}}}
            - {name: PGDATABASE, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_NAME}}}
            - {name: PGUSER, valueFrom: {configMapKeyRef: {name: moduly-config, key: DB_USER}}}
            - {name: PGPASSWORD, valueFrom: {secretKeyRef: {name: moduly-secrets, key: DB_PASSWORD}}}
