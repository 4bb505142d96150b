apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reconciler
spec:
  maxUnavailable: 1
  # An outage of the database makes every replica unready, and must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: daemon}
