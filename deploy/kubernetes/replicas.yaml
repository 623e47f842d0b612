# For CPUs, take out the GPU and WLAC_DEVICE, and use the `cpu` image.
apiVersion: apps/v1
kind: Deployment
metadata: {name: wlac-replicas, labels: {app: wlac}}
spec:
  selector: {matchLabels: {app: wlac, role: replica}}
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  minReadySeconds: 300 # old pods serve projects while a new one builds its indexes
  progressDeadlineSeconds: 900
  template:
    metadata:
      labels: {app: wlac, role: replica}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
    spec:
      terminationGracePeriodSeconds: 70
      automountServiceAccountToken: false
      enableServiceLinks: false # a Service named wlac would set WLAC_PORT to a URL
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: wlac
          image: wlac
          ports: [{name: http, containerPort: 8000}]
          env:
            - {name: WLAC_DEVICE, value: cuda}
            - {name: WLAC_KEYS_FILE, value: /keys/keys}
            - {name: WLAC_DRAIN_SECONDS, value: "5"}
            - {name: WLAC_DATABASE_URL, value: "postgresql://wlac@wlac-database/wlac"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: wlac-database, key: password}}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: 1}
          startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 2}
          livenessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 10, timeoutSeconds: 5}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: index, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: keys, secret: {secretName: wlac-keys}}
        - {name: index, emptyDir: {}} # rebuilt from the database
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: wlac-replicas}
spec:
  clusterIP: None # the balancer picks among the pods itself
  selector: {app: wlac, role: replica}
  ports: [{name: http, port: 8000}]
---
# Idle work fills spare CPU, so CPU use says little. This needs a custom-metrics adapter that serves
# rate(wlac_inference_seconds_total{work="requests"}[2m]), divided by wlac_workers, under this name.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: wlac-replicas}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: wlac-replicas}
  minReplicas: 2
  maxReplicas: 16
  metrics:
    - type: Pods
      pods:
        metric: {name: wlac_busy}
        target: {type: AverageValue, averageValue: 400m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: wlac-replicas}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: wlac, role: replica}}
