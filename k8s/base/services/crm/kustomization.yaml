apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../template]
namePrefix: crm-
labels: [{pairs: {opsgym/service: crm}, includeSelectors: true}]
