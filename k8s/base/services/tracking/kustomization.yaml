apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../template]
namePrefix: tracking-
labels: [{pairs: {opsgym/service: tracking}, includeSelectors: true}]
