# Only where the host's own policy on the proxy is in force. As the proxy's first policy, this would shut
# every other client out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: egress-proxy-from-reconciler
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: egress-proxy, nodease.io/egress-mode: proxy-v1}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: reconciler, app.kubernetes.io/component: daemon}
      ports:
        - {port: 3128}
