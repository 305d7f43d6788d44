apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: {app.kubernetes.io/name: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres}
    spec:
      containers:
        - name: store
          image: postgres:17
          ports: [{containerPort: 5432}]
          env:
            - {name: POSTGRES_USER, value: opsgym}
            - {name: POSTGRES_DB, value: opsgym}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: opsgym, key: POSTGRES_PASSWORD}}
            # Postgres must own its folder, and a volume's root belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, opsgym]}
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
