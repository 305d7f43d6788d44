# opsgym over a Redis and a Postgres of your own. It needs a Secret named `opsgym`: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: opsgym
resources:
  - namespace.yaml
  - migrate.yaml
  - gateway.yaml
  - worker.yaml
  - services/tracking
  - services/inventory
  - services/crm
  - services/ticketing
  - ingress.yaml
  - network.yaml
labels:
  - pairs: {app.kubernetes.io/name: opsgym}
    includeSelectors: true
configMapGenerator:
  - name: opsgym
    literals:
      - OPSGYM_ACCESS=keys
      - OPSGYM_LOG_FORMAT=json
      - OPSGYM_DRAIN_SECONDS=120
      - OPSGYM_GATEWAY_URL=http://gateway:8000
      - OPSGYM_TRACKING_URL=http://tracking-service:8000
      - OPSGYM_INVENTORY_URL=http://inventory-service:8000
      - OPSGYM_CRM_URL=http://crm-service:8000
      - OPSGYM_TICKETING_URL=http://ticketing-service:8000
patches:
  - path: every-pod.yaml
    target: {kind: Deployment|Job}
  - path: every-server.yaml
    target: {kind: Deployment}
