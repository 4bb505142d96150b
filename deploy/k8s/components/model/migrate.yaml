# Only the Job reads the file. It stores the model in the database, where the daemon finds it.
apiVersion: batch/v1
kind: Job
metadata:
  name: reconciler-migrate
spec:
  template:
    spec:
      containers:
        - name: migrate
          args: [migrate, --model, /etc/reconciler/model.toml]
          volumeMounts:
            - {name: model, mountPath: /etc/reconciler, readOnly: true}
      volumes:
        - name: model
          configMap: {name: reconciler-model}
