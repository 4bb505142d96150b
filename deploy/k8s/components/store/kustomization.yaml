# A store with a name, here the Qdrant server `rag`. Copy this folder for each of yours, and replace the name, the URL
# and the way there. It expects the store's key in the Secret reconciler-store-rag, under the key `key`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  # The Job gets them too, since `migrate` checks a model against its stores.
  - target: {kind: Deployment|Job, name: reconciler|reconciler-migrate}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: RECONCILER_STORE_RAG_URL, value: "qdrant+http://qdrant:6333"}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value:
          name: RECONCILER_STORE_RAG_KEY
          valueFrom:
            secretKeyRef: {name: reconciler-store-rag, key: key}
  - target: {kind: NetworkPolicy, name: reconciler}
    patch: |
      - op: add
        path: /spec/egress/-
        value:
          to:
            - podSelector:
                matchLabels: {app.kubernetes.io/name: qdrant}
          ports:
            - {port: 6333}
