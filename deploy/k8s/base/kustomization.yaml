apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - serviceaccount.yaml
  - migrate.yaml
  - deployment.yaml
  - service.yaml
  - networkpolicy.yaml
configMapGenerator:
  - name: reconciler
    literals:
      - RECONCILER_LOG_LEVEL=info
images:
  - name: reconciler
    newTag: 0.1.0
