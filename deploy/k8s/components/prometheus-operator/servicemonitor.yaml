apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: reconciler
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: reconciler}
  endpoints:
    - {port: http, interval: 30s}
