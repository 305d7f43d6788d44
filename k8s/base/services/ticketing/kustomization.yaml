apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../template]
namePrefix: ticketing-
labels: [{pairs: {opsgym/service: ticketing}, includeSelectors: true}]
