apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: reconciler
spec:
  scaleTargetRef: {name: reconciler}
  # Never 0: the replicas are what reports the backlog.
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Events that wait for a store or a retry are left out: more replicas would not help them.
        query: max(reconciler_pending_rows{namespace="reconciler", job="reconciler"})
        # A query that names the wrong namespace is then an error, and does not pass for an empty queue.
        ignoreNullValues: "false"
        threshold: "20000"
