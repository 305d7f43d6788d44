apiVersion: apps/v1
kind: Deployment
metadata:
  name: service
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: service}
  template:
    metadata:
      labels: {app.kubernetes.io/component: service}
    spec:
      containers:
        - name: opsgym
          args: [service, $(SERVICE), --host, 0.0.0.0, --port, "8000"]
          envFrom:
            - configMapRef: {name: opsgym}
          env:
            - name: SERVICE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['opsgym/service']"}}
            - name: OPSGYM_SERVICE_TOKEN
              valueFrom: {secretKeyRef: {name: opsgym, key: OPSGYM_SERVICE_TOKEN}}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 60
          resources:
            requests: {cpu: 250m, memory: 96Mi}
            limits: {memory: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: service
spec:
  selector: {app.kubernetes.io/component: service}
  ports: [{name: http, port: 8000, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: service
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: service}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: service}
