# Publishes the proxy to every network, as https://DOMAIN. The name must lead to this machine.
services:
  proxy:
    ports: ["80:80", "443:443"]
    environment:
      DOMAIN: ${DOMAIN:?put DOMAIN in .env}
