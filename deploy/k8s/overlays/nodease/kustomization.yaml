apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../nodease-s3
components:
  - ../../components/volume
patches:
  - target: {kind: Deployment, name: reconciler}
    patch: |
      - op: replace
        path: /spec/template/spec/volumes/0/persistentVolumeClaim/claimName
        value: moduly-knowledge-uploads
