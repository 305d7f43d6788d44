apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      containers:
        - name: opsgym
          args: [worker, --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: opsgym}
            - secretRef: {name: opsgym}
            # Model keys go here, so that the worker alone holds them.
            - secretRef: {name: opsgym-model-keys, optional: true}
          # Only gateways need these, so the Secret's values are blanked here.
          env:
            - {name: OPSGYM_SPLIT_SECRET, value: ""}
            - {name: OPSGYM_OWNER_KEY, value: ""}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {memory: 1Gi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: worker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
