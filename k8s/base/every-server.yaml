# What the gateway, the services and the worker have in common. The name here is only a placeholder.
apiVersion: apps/v1
kind: Deployment
metadata: {name: every}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    spec:
      # The pause below, then a gateway's drain or a worker's last model call, then the requests in hand.
      terminationGracePeriodSeconds: 150
      containers:
        - name: opsgym
          ports: [{name: http, containerPort: 8000}]
          # Not /ready: an outage of Postgres or one service would take out every gateway, and all play with them.
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 4
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # New connections go on arriving until every node and proxy has heard that the pod is leaving.
          lifecycle:
            preStop: {sleep: {seconds: 10}}
