apiVersion: apps/v1
kind: Deployment
metadata: {name: wlac-balancer}
spec:
  replicas: 2
  selector: {matchLabels: {app: wlac-balancer}}
  template:
    metadata: {labels: {app: wlac-balancer}}
    spec:
      terminationGracePeriodSeconds: 80 # the preStop sleep, then the replicas' own grace period
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 99}
      containers:
        - name: haproxy
          image: haproxy:3.2
          args: [-f, /config/balancing.cfg, -f, /config/cluster.cfg]
          env:
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WLAC_REPLICAS, value: "wlac-replicas.$(NAMESPACE).svc.cluster.local:8000"}
            - {name: WLAC_FRONT, value: ":8000"}
            - {name: WLAC_BALANCER_METRICS, value: ":8405"}
          ports: [{name: http, containerPort: 8000}, {name: metrics, containerPort: 8405}]
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 1536Mi}
          readinessProbe: {httpGet: {path: /balancer, port: http}, periodSeconds: 2}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: wlac-balancer}}]
---
apiVersion: v1
kind: Service
metadata: {name: wlac}
spec:
  selector: {app: wlac-balancer}
  ports: [{name: http, port: 8000}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: wlac-balancer}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: wlac-balancer}}
