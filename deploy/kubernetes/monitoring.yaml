# Prometheus and Alertmanager. If the cluster has its own, remove this Deployment, and give them the
# scrape jobs of ../prometheus/kubernetes.yml and the rules of ../prometheus/rules.yml.
apiVersion: apps/v1
kind: Deployment
metadata: {name: wlac-monitoring}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: wlac-monitoring}}
  template:
    metadata: {labels: {app: wlac-monitoring}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prometheus
          image: prom/prometheus:v3.5.0
          args:
            - --config.file=/config/kubernetes.yml
            - --storage.tsdb.path=/data/prometheus
            - --storage.tsdb.retention.size=8GB
            - --enable-feature=exemplar-storage
          ports: [{name: prometheus, containerPort: 9090}]
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 2Gi}
          readinessProbe: {httpGet: {path: /-/ready, port: prometheus}}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
        - name: alertmanager
          image: prom/alertmanager:v0.28.1
          # On loopback, since its API has no authentication and can silence alerts.
          args:
            - --config.file=/config/alertmanager.yml
            - --storage.path=/data/alertmanager
            - --web.listen-address=127.0.0.1:9093
            - --cluster.listen-address=
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: config, mountPath: /config}
            - {name: data, mountPath: /data}
            - {name: alerts, mountPath: /run/secrets/alerts, readOnly: true}
      volumes:
        - {name: config, configMap: {name: wlac-monitoring}}
        - {name: data, persistentVolumeClaim: {claimName: wlac-monitoring}}
        - {name: alerts, secret: {secretName: wlac-alerts}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wlac-monitoring}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: wlac-monitoring}
spec:
  selector: {app: wlac-monitoring}
  ports: [{name: prometheus, port: 9090}]
---
# Unlike wlac-replicas, these also list the pods that are not ready, so that Prometheus sees them fail.
apiVersion: v1
kind: Service
metadata: {name: wlac-replica-metrics}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: wlac, role: replica}
  ports: [{name: http, port: 8000}]
---
apiVersion: v1
kind: Service
metadata: {name: wlac-balancer-metrics}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: wlac-balancer}
  ports: [{name: metrics, port: 8405}]
