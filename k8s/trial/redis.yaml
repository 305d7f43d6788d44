apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      containers:
        - name: store
          image: redis:7.4
          ports: [{containerPort: 6379}]
          args: [redis-server, --appendonly, "yes", --appendfsync, always, --save, "",
                 --auto-aof-rewrite-min-size, 512mb,
                 --maxmemory, 512mb, --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: opsgym, key: REDIS_PASSWORD}}
          readinessProbe:
            exec: {command: [sh, -c, "redis-cli ping | grep -q PONG"]}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi} # twice maxmemory, since rewriting its file can copy every page
          volumeMounts:
            - {name: data, mountPath: /data}
