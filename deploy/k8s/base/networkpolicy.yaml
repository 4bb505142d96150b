apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reconciler
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: reconciler}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - {port: 9464}
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - ports:
        - {port: 5432}
    # The EKS Pod Identity agent on the pod's own node, which hands out AWS credentials.
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - {port: 80}
