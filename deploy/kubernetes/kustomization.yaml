# kubectl create secret generic wlac-keys --from-file=keys
# openssl rand -hex 24 | tr -d '\n' | kubectl create secret generic wlac-database --from-file=password=/dev/stdin
# kubectl create secret generic wlac-alerts --from-literal=url=YOUR_WEBHOOK_URL
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [database.yaml, replicas.yaml, balancer.yaml, monitoring.yaml, ../prometheus]
configMapGenerator:
  - name: wlac-balancer
    files: [balancing.cfg, cluster.cfg]
images:
  - {name: wlac, newName: wlac, newTag: gpu} # where you pushed the Dockerfile's `gpu` target
