apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gateway
  # Each controller reads only its own. A socket may be silent for as long as its episode may be idle.
  annotations:
    haproxy.org/timeout-tunnel: 1h
    nginx.org/websocket-services: gateway
    nginx.org/proxy-read-timeout: 1h
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-send-timeout: "3600"
spec:
  tls:
    - hosts: [opsgym.example.com]
      secretName: opsgym-tls
  rules:
    - host: opsgym.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: gateway, port: {name: http}}
