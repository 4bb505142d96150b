apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaledobject.yaml
patches:
  - target: {kind: Deployment, name: reconciler}
    patch: |
      - {op: remove, path: /spec/replicas}
