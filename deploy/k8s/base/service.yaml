apiVersion: v1
kind: Service
metadata:
  name: reconciler
  labels: {app.kubernetes.io/name: reconciler}
spec:
  clusterIP: None
  # A replica that has lost the database is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: daemon}
  ports:
    - {name: http, port: 9464, targetPort: http}
