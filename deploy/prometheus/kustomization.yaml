# Included by ../kubernetes/kustomization.yaml, which cannot read files outside its own directory.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: wlac-monitoring
    files: [kubernetes.yml, rules.yml, alertmanager.yml]
