# The objective: 99% of answered or superseded completions take at most 50 ms. docs/operating/monitoring.md lists the action for each alert.
groups:
  - name: wlac.records
    rules:
      - record: wlac:complete_buckets:rate5m
        expr: sum by (le) (rate(wlac_keystroke_latency_seconds_bucket[5m]))
      - record: wlac:complete_seconds:p99_5m
        expr: histogram_quantile(0.99, wlac:complete_buckets:rate5m)
      - record: wlac:stage_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (stage, le) (rate(wlac_stage_duration_seconds_bucket[5m])))
      - record: wlac:complete_requests:rate5m
        expr: sum(wlac:complete_buckets:rate5m{le="+Inf"}) + sum(rate(wlac_unanswered_keystrokes_total{reason!="overtaken"}[5m]))
      - record: wlac:complete_slow:ratio_5m
        expr: 1 - sum(wlac:complete_buckets:rate5m{le="0.05"}) / sum(wlac:complete_buckets:rate5m{le="+Inf"})
      # Without X-Wlac-Queued-Ms, so that a client with a slow network or a wrong clock pages nobody.
      - record: wlac:complete_server_slow:ratio_5m
        expr: |
          1 - sum(rate(wlac_request_duration_seconds_bucket{route="/complete", status=~"200|409", le="0.05"}[5m]))
            / sum(rate(wlac_request_duration_seconds_bucket{route="/complete", status=~"200|409", le="+Inf"}[5m]))
      - record: wlac:complete_slow:ratio_1h
        expr: |
          1 - sum(rate(wlac_keystroke_latency_seconds_bucket{le="0.05"}[1h]))
            / sum(rate(wlac_keystroke_latency_seconds_bucket{le="+Inf"}[1h]))
      - record: wlac:complete_unanswered:ratio_5m
        expr: sum by (reason) (rate(wlac_unanswered_keystrokes_total[5m])) / scalar(wlac:complete_requests:rate5m)
      - record: wlac:complete_shed:ratio_5m
        expr: sum(wlac:complete_unanswered:ratio_5m{reason=~"overloaded|deadline"})
      - record: wlac:failures:rate5m
        expr: sum(rate(wlac_rejections_total{reason=~"internal|storage"}[5m]))
      - record: wlac:busy:ratio_5m
        expr: sum by (instance) (rate(wlac_inference_seconds_total{work="requests"}[5m])) / sum by (instance) (wlac_workers)

  - name: wlac.alerts
    rules:
      - alert: WlacFarTooSlow
        expr: wlac:complete_server_slow:ratio_5m > 0.1 and wlac:complete_requests:rate5m > 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 10% of completions take more than 50 ms.}
      - alert: WlacMissesObjective
        expr: wlac:complete_slow:ratio_1h > 0.01 and wlac:complete_slow:ratio_5m > 0.01 and wlac:complete_requests:rate5m > 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: The p99 of completions is over 50 ms.}
      - alert: WlacShedding
        expr: wlac:complete_shed:ratio_5m > 0.01
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 1% of completions get 429.}
      - alert: WlacKeystrokesAbandoned
        expr: sum(wlac:complete_unanswered:ratio_5m{reason=~"overtaken|disconnected"}) > 0.1 and wlac:complete_requests:rate5m > 1
        for: 5m
        labels: {severity: page}
        annotations: {summary: Over 10% of completions are superseded (409) or cancelled before their response.}
      - alert: WlacKeystrokesRejected
        expr: wlac:complete_unanswered:ratio_5m{reason!~"overloaded|deadline|overtaken|disconnected|internal|storage"} > 0.05
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Over 5% of completions fail with {{ $labels.reason }}."}
      - alert: WlacConnectionLimit
        expr: increase(wlac_connection_rejections_total{reason="overloaded"}[5m]) > 0
        labels: {severity: page}
        annotations: {summary: A replica refuses new connections with 429.}
      - alert: WlacStalling
        expr: |
          sum by (instance) (increase(wlac_event_loop_lag_seconds_bucket{le="+Inf"}[15m]))
            - sum by (instance) (increase(wlac_event_loop_lag_seconds_bucket{le="0.5"}[15m])) > 2.5
        labels: {severity: ticket}
        annotations: {summary: A replica stalled for over 0.5 s several times in 15 minutes.}
      - alert: WlacBalancerFailing
        expr: |
          sum(rate(haproxy_frontend_http_responses_total{proxy="wlac", code="5xx"}[5m]))
            / sum(rate(haproxy_frontend_http_responses_total{proxy="wlac"}[5m])) > 0.01
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Over 1% of HAProxy's responses are 5xx, including its own."}
      - alert: WlacBalancerDown
        expr: up{job="wlac-balancer"} == 0
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: A balancer does not respond.}
      - alert: WlacFailing
        expr: wlac:failures:rate5m > 0
        labels: {severity: page}
        annotations: {summary: Requests fail with 500 or 507.}
      - alert: WlacDown
        expr: absent(wlac_ready == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: No replica is ready.}
      - alert: WlacDatabaseDown
        expr: wlac_database_up == 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A replica cannot reach the database, so writes get 503."}
      - alert: WlacReplicaDown
        expr: up{job="wlac"} == 0 or wlac_ready == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: A replica is not ready.}
      # A replica that is stopped on purpose reports 0 while it drains, or another one replaces it.
      - alert: WlacReplicaVanished
        expr: |
          (last_over_time(wlac_ready[1h]) == 1 unless on (job, instance) up)
            and on () (count(up{job="wlac"}) or vector(0)) < max_over_time(count(up{job="wlac"})[1h:1m])
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: A ready replica left service discovery without draining.}
      - alert: WlacWorkerRestarted
        expr: increase(wlac_worker_restarts_total[15m]) > 0
        labels: {severity: ticket}
        annotations: {summary: A worker process exited and was replaced.}
      - alert: WlacGpuMemoryFull
        expr: wlac_gpu_memory_used_bytes / wlac_gpu_memory_total_bytes > 0.95
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "A GPU's memory is over 95% full, so a reload may fail."}
      - alert: WlacSaturated
        expr: wlac:busy:ratio_5m > 0.6
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: A replica is near its capacity.}
      - alert: WlacReloadFailed
        expr: increase(wlac_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: ticket}
        annotations: {summary: "A reload failed, and the old models serve on."}
      - alert: WlacKeyReloadFailed
        expr: wlac_key_reload_failed == 1
        labels: {severity: page}
        annotations: {summary: "The API keys could not be reloaded, so revoked keys remain valid."}
