apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../template]
namePrefix: inventory-
labels: [{pairs: {opsgym/service: inventory}, includeSelectors: true}]
