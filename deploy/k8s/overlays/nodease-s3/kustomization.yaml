apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../moduly-s3
components:
  - ../../components/moduly-own-login
