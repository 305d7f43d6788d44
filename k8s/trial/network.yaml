apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/name, operator: In, values: [redis, postgres]}]
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [gateway, worker, migrate]}]
      ports: [{port: 5432}, {port: 6379}]
