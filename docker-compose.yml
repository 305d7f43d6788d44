# `make .env` writes the secrets, then `docker compose up --build` starts everything.
# The system tests start their processes from the commands and variables below.
name: opsgym

x-lasting: &lasting
  restart: unless-stopped
  logging: {driver: local} # it rotates its files, which the default does not

x-opsgym: &opsgym
  <<: *lasting
  # `migrate` builds it, once for all.
  image: opsgym:local
  pull_policy: never
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-http: &http
  <<: *opsgym
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health', timeout=3)"]
    interval: 5s
    start_period: 20s

x-process: &process
  OPSGYM_LOG_FORMAT: ${OPSGYM_LOG_FORMAT:-json}
  OPSGYM_LOG_LEVEL: ${OPSGYM_LOG_LEVEL:-}
  OPSGYM_DRAIN_SECONDS: ${OPSGYM_DRAIN_SECONDS:-120}
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  OTEL_EXPORTER_OTLP_HEADERS: ${OTEL_EXPORTER_OTLP_HEADERS:-}
  OTEL_TRACES_SAMPLER: ${OTEL_TRACES_SAMPLER:-parentbased_traceidratio}
  OTEL_TRACES_SAMPLER_ARG: ${OTEL_TRACES_SAMPLER_ARG:-1}

x-tool-service: &tool-service
  <<: *http
  environment:
    <<: *process
    OPSGYM_SERVICE_TOKEN: ${OPSGYM_SERVICE_TOKEN:?run make .env}

x-database: &database
  OPSGYM_DATABASE_URL: postgresql://opsgym:${POSTGRES_PASSWORD:?run make .env}@postgres:5432/opsgym

x-shared: &shared
  <<: [*database, *process]
  OPSGYM_REDIS_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/0
  OPSGYM_WORKER_TOKEN: ${OPSGYM_WORKER_TOKEN:?run make .env}
  # From .env. One that is empty has its default.
  OPSGYM_MODELS: ${OPSGYM_MODELS:-}
  OPSGYM_MAX_BODY_BYTES: ${OPSGYM_MAX_BODY_BYTES:-}
  OPSGYM_MAX_DATASET_BYTES: ${OPSGYM_MAX_DATASET_BYTES:-}
  OPSGYM_MAX_JSON_DEPTH: ${OPSGYM_MAX_JSON_DEPTH:-}
  OPSGYM_MAX_JSON_VALUES: ${OPSGYM_MAX_JSON_VALUES:-}
  OPSGYM_MAX_EPISODE_BYTES: ${OPSGYM_MAX_EPISODE_BYTES:-}
  OPSGYM_MAX_TEXT_LENGTH: ${OPSGYM_MAX_TEXT_LENGTH:-}
  OPSGYM_MAX_LIVE_EPISODES: ${OPSGYM_MAX_LIVE_EPISODES:-}
  OPSGYM_MAX_REQUESTS: ${OPSGYM_MAX_REQUESTS:-}
  OPSGYM_MAX_SOCKETS: ${OPSGYM_MAX_SOCKETS:-}
  OPSGYM_MAX_TRIALS: ${OPSGYM_MAX_TRIALS:-}
  OPSGYM_MAX_PAGE_SIZE: ${OPSGYM_MAX_PAGE_SIZE:-}
  OPSGYM_REQUEST_SECONDS: ${OPSGYM_REQUEST_SECONDS:-}
  OPSGYM_IDLE_SECONDS: ${OPSGYM_IDLE_SECONDS:-}
  OPSGYM_GRADER_PROCESSES: ${OPSGYM_GRADER_PROCESSES:-}
  OPSGYM_WORKER_CONCURRENCY: ${OPSGYM_WORKER_CONCURRENCY:-}
  OPSGYM_LEASE_SECONDS: ${OPSGYM_LEASE_SECONDS:-}
  OPSGYM_MAX_TRIAL_FAILURES: ${OPSGYM_MAX_TRIAL_FAILURES:-}

services:
  # The one way in. It holds the published port, so that there can be any number of gateways.
  proxy:
    <<: *lasting
    image: caddy:2.11
    # To this machine alone, since keys travel in a header. deploy/compose.tls.yml publishes it with TLS.
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    networks: [edge]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "certificates:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8000/health"]
      interval: 5s
    depends_on:
      gateway: {condition: service_healthy}

  gateway:
    <<: *http
    command: [gateway, --host, 0.0.0.0, --port, "8000"]
    networks: [default, edge]
    # The drain, and then the requests in hand.
    stop_grace_period: 150s
    environment:
      <<: *shared
      OPSGYM_SERVICE_TOKEN: ${OPSGYM_SERVICE_TOKEN:?run make .env}
      OPSGYM_SPLIT_SECRET: ${OPSGYM_SPLIT_SECRET:?run make .env}
      OPSGYM_ACCESS: ${OPSGYM_ACCESS:-keys}
      OPSGYM_OWNER_KEY: ${OPSGYM_OWNER_KEY:-}
      OPSGYM_TRACKING_URL: http://tracking:8000
      OPSGYM_INVENTORY_URL: http://inventory:8000
      OPSGYM_CRM_URL: http://crm:8000
      OPSGYM_TICKETING_URL: http://ticketing:8000
    depends_on:
      redis: {condition: service_healthy}
      migrate: {condition: service_completed_successfully}
      tracking: {condition: service_healthy}
      inventory: {condition: service_healthy}
      crm: {condition: service_healthy}
      ticketing: {condition: service_healthy}

  tracking:
    <<: *tool-service
    command: [service, tracking, --host, 0.0.0.0, --port, "8000"]

  inventory:
    <<: *tool-service
    command: [service, inventory, --host, 0.0.0.0, --port, "8000"]

  crm:
    <<: *tool-service
    command: [service, crm, --host, 0.0.0.0, --port, "8000"]

  ticketing:
    <<: *tool-service
    command: [service, ticketing, --host, 0.0.0.0, --port, "8000"]

  worker:
    <<: *http
    command: [worker, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *shared
      OPSGYM_BROKER_URL: redis://:${REDIS_PASSWORD:?run make .env}@redis:6379/1
      OPSGYM_GATEWAY_URL: http://gateway:8000
    # Model keys go here, so that the worker alone holds them.
    env_file: [{path: models.env, required: false}]
    extra_hosts: ["host.docker.internal:host-gateway"]
    # Long enough for a model call in flight to return and be committed.
    stop_grace_period: 150s
    depends_on:
      gateway: {condition: service_healthy}

  migrate:
    <<: *opsgym
    build: .
    restart: "no"
    command: [migrate]
    environment: *database
    depends_on:
      postgres: {condition: service_healthy}

  redis:
    <<: *lasting
    image: redis:7.4
    command:
      - redis-server
      - --appendonly
      - "yes"
      # With everysec, Redis can answer before it has written, so even a killed process can lose acknowledged steps.
      - --appendfsync
      - always
      - --save
      - ""
      # A rewrite slows steps for a second or two. At Redis's default of 64mb, a busy gateway causes three a minute.
      - --auto-aof-rewrite-min-size
      - 512mb
      # Past this, Redis refuses steps and recovers. With no bound, the kernel would kill it.
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?run make .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 60s

  postgres:
    <<: *lasting
    image: postgres:17
    shm_size: 256m # parallel queries outgrow Docker's 64 MB
    environment:
      POSTGRES_USER: opsgym
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make .env}
      POSTGRES_DB: opsgym
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image's first-run server listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, opsgym]
      interval: 2s
      start_period: 60s

networks:
  edge:

volumes:
  certificates:
  redis:
  postgres:
