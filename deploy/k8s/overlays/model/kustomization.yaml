# It expects your model in the ConfigMap reconciler-model, under the key model.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../volume
components:
  - ../../components/model
