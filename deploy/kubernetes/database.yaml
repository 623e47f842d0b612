# One PostgreSQL instance, which holds every project. To use a managed or replicated one, remove
# this file from kustomization.yaml and change WLAC_DATABASE_URL in replicas.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: wlac-database}
spec:
  serviceName: wlac-database
  replicas: 1
  selector: {matchLabels: {app: wlac-database}}
  template:
    metadata: {labels: {app: wlac-database}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:18
          # The DETAIL and CONTEXT of an error can quote a row.
          args: [-c, log_error_verbosity=terse, -c, max_connections=300]
          env:
            - {name: POSTGRES_USER, value: wlac}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: wlac-database, key: password}}
          ports: [{name: postgres, containerPort: 5432}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          readinessProbe: {exec: {command: [pg_isready, -h, 127.0.0.1, -U, wlac]}, periodSeconds: 2}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOncePod]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: wlac-database}
spec:
  clusterIP: None
  selector: {app: wlac-database}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: wlac-database}
spec:
  podSelector: {matchLabels: {app: wlac-database}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: wlac}}}]
      ports: [{port: 5432}]
