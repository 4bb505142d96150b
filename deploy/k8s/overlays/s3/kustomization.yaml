apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - disruption-budget.yaml
replicas:
  - {name: reconciler, count: 3}
# Replace the bucket, region, proxy and role with yours.
configMapGenerator:
  - name: reconciler
    behavior: merge
    literals:
      - RECONCILER_S3_BUCKET=your-upload-bucket
      - AWS_DEFAULT_REGION=us-east-1
      - AWS_EC2_METADATA_DISABLED=true
      - HTTPS_PROXY=http://egress-proxy:3128
      # The EKS Pod Identity agent, which can be reached only from its own node.
      - NO_PROXY=169.254.170.23,[fd00:ec2::23]
patches:
  - target: {kind: ServiceAccount, name: reconciler}
    patch: |
      - op: add
        path: /metadata/annotations
        value:
          eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/reconciler
  - target: {kind: NetworkPolicy, name: reconciler}
    patch: |
      - op: add
        path: /spec/egress/-
        value:
          to:
            - podSelector:
                matchLabels: {app.kubernetes.io/component: egress-proxy}
          ports:
            - {port: 3128}
