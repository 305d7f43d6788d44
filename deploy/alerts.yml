# Example alerts for Prometheus. Each gateway reports the whole deployment's gauges, hence `max`.
groups:
  - name: opsgym
    rules:
      - alert: OpsgymNoGateway
        expr: absent(opsgym_dependency_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway can be scraped. They are down, or the scraper's key is refused.
      - alert: OpsgymDependencyDown
        expr: min by (dependency) (opsgym_dependency_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A gateway gets no answer from {{ $labels.dependency }}. Its /ready has the cause."
      - alert: OpsgymRequestsFailing
        expr: >-
          sum(rate(opsgym_request_seconds_count{status=~"5.."}[5m])) > 0.1
          or sum(rate(opsgym_socket_errors_total{status=~"5.."}[5m])) > 0.1
          or sum(rate(opsgym_item_errors_total{status=~"5.."}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Requests are failing. The gateways' logs have them.
      - alert: OpsgymStepsSlow
        expr: histogram_quantile(0.95, sum by (env, le) (rate(opsgym_step_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One step in twenty of {{ $labels.env }} takes over a second. Check the gateways' CPU and Redis's disk."
      - alert: OpsgymRedisNearlyFull
        expr: max(opsgym_redis_used_bytes) / (max(opsgym_redis_max_bytes) > 0) > 0.8
        for: 15s # with Postgres down, the last fifth can go in under a minute
        labels: {severity: critical}
        annotations:
          summary: Redis is near its maxmemory, where it refuses steps.
      - alert: OpsgymOutboxStuck
        expr: max(opsgym_outbox_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Finished episodes are filling Redis. No worker is running, or the database is down or too slow.
      - alert: OpsgymEpisodesSetAside
        expr: max(opsgym_set_aside_episodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The database refuses some episodes. The workers' logs name the cause.
      - alert: OpsgymTrialsStalled
        expr: max(opsgym_waiting_trials) > 0 and (sum(opsgym_worker_trials) or vector(0)) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Trials are waiting, and no worker is playing any. Check the workers and the broker.
      - alert: OpsgymModelFailing
        expr: >-
          sum by (model) (rate(opsgym_model_requests_total{outcome=~"down|throttled|refused"}[5m]))
          / sum by (model) (rate(opsgym_model_requests_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the requests to {{ $labels.model }} fail."
