# Nothing in or out but DNS, and what the policies below add.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dns
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: opsgym}
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gateway
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: gateway}
  policyTypes: [Ingress, Egress]
  # From anywhere, since a load balancer may be outside the cluster. Keys guard it.
  ingress:
    - ports: [{port: 8000}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/component: service}}}]
      ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: services
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: service}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app.kubernetes.io/component: gateway}}}]
      ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: worker
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: worker}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 8000}]
  egress:
    - to: [{podSelector: {matchLabels: {app.kubernetes.io/component: gateway}}}]
      ports: [{port: 8000}]
    # Model endpoints. Add a rule for any that listens on another port.
    - ports: [{port: 443}]
---
# Managed stores have no pods to select, so this goes by their usual ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-stores
spec:
  podSelector:
    matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [gateway, worker, migrate]}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 5432}, {port: 6379}, {port: 6380}]
