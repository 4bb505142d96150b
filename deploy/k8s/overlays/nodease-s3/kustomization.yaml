apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
configMapGenerator:
  - name: reconciler
    behavior: merge
    literals:
      - AWS_EC2_METADATA_DISABLED=true
      - HTTPS_PROXY=http://moduly-egress-proxy:3128
      # The EKS Pod Identity agent, which can be reached only from its own node.
      - NO_PROXY=169.254.170.23,[fd00:ec2::23]
patches:
  - path: deployment.yaml
  - path: migrate.yaml
  - patch: |
      {apiVersion: v1, kind: ServiceAccount, metadata: {name: reconciler}, $patch: delete}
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
