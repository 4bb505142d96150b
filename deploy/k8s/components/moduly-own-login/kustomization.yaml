apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: reconciler}
      spec:
        template:
          spec:
            containers:
              - name: reconciler
                env:
                  - {name: PGUSER, $patch: delete}
                  - {name: PGPASSWORD, $patch: delete}
                  - name: RECONCILER_DATABASE_URL
                    valueFrom: {secretKeyRef: {optional: false}}
