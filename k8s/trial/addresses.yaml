# The kind and name here are only placeholders. Kubernetes fills in the passwords from the Secret.
apiVersion: apps/v1
kind: Deployment
metadata: {name: every}
spec:
  template:
    spec:
      containers:
        - name: opsgym
          env:
            - {name: OPSGYM_DATABASE_URL, value: "postgresql://opsgym:$(POSTGRES_PASSWORD)@postgres:5432/opsgym"}
            - {name: OPSGYM_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            - {name: OPSGYM_BROKER_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/1"}
