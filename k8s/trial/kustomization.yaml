# The base with a Redis and a Postgres of its own: one pod each, with no failover and no backup.
# Its Secret is what `make .env` writes: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: opsgym
resources:
  - ../base
  - redis.yaml
  - postgres.yaml
  - network.yaml
patches:
  - path: addresses.yaml
    target: {kind: Deployment|Job, name: gateway|worker|migrate}
  - path: every-store.yaml
    target: {kind: StatefulSet}
  # Small enough for a laptop's cluster.
  - target: {kind: HorizontalPodAutoscaler}
    patch: |
      - {op: replace, path: /spec/minReplicas, value: 1}
      - {op: replace, path: /spec/maxReplicas, value: 2}
  - target: {kind: Deployment}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/resources/requests/cpu, value: 100m}
