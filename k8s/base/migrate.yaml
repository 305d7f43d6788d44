apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
spec:
  backoffLimit: 8
  # A Job cannot be changed, so it clears the way for the next version's.
  ttlSecondsAfterFinished: 60
  template:
    metadata:
      labels: {app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      containers:
        - name: opsgym
          args: [migrate]
          envFrom: [{secretRef: {name: opsgym}}]
          # Only gateways need these, so the Secret's values are blanked here.
          env:
            - {name: OPSGYM_SPLIT_SECRET, value: ""}
            - {name: OPSGYM_OWNER_KEY, value: ""}
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 384Mi}
