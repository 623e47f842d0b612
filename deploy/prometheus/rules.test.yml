# promtool test rules rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a healthy server
    interval: 1m
    input_series:
      - series: 'wlac_keystroke_latency_seconds_bucket{le="0.05"}'
        values: 0+995x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0+5x70
      - series: 'wlac_ready{job="wlac", instance="a"}'
        values: 1x70
      - series: 'wlac_inference_seconds_total{instance="a", work="requests"}'
        values: 0+20x70
      - series: 'wlac_inference_seconds_total{instance="a", work="idle"}'
        values: 0+40x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overtaken"}'
        values: 0+9x70
      - series: 'wlac_unanswered_keystrokes_total{reason="invalid_request"}'
        values: 0+9x70
      - series: 'wlac_workers{instance="a"}'
        values: 1x70
      - series: 'up{job="wlac", instance="a"}'
        values: 1x70
      - series: 'wlac_reloads_total{instance="a", result="ok"}'
        values: 0+1x70
    alert_rule_test:
      - {alertname: WlacFarTooSlow, eval_time: 60m}
      - {alertname: WlacMissesObjective, eval_time: 60m}
      - {alertname: WlacShedding, eval_time: 60m}
      - {alertname: WlacKeystrokesAbandoned, eval_time: 60m}
      - {alertname: WlacKeystrokesRejected, eval_time: 60m}
      - {alertname: WlacReplicaVanished, eval_time: 60m}
      - {alertname: WlacFailing, eval_time: 60m}
      - {alertname: WlacDown, eval_time: 60m}
      - {alertname: WlacReplicaDown, eval_time: 60m}
      - {alertname: WlacSaturated, eval_time: 60m}
      - {alertname: WlacReloadFailed, eval_time: 60m}

  - name: a few too many are slow
    interval: 1m
    input_series:
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="0.05"}'
        values: 0+970x70
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="0.05"}'
        values: 0+970x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0+0x70
    alert_rule_test:
      - {alertname: WlacMissesObjective, eval_time: 10m}
      - alertname: WlacMissesObjective
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "The p99 of completions is over 50 ms."}
      - {alertname: WlacFarTooSlow, eval_time: 30m}

  - name: slow, but with too few requests to tell
    interval: 1m
    input_series:
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="0.05"}'
        values: 0+5x70
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="+Inf"}'
        values: 0+10x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="0.05"}'
        values: 0+5x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+10x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0+0x70
    alert_rule_test:
      - {alertname: WlacMissesObjective, eval_time: 30m}
      - {alertname: WlacFarTooSlow, eval_time: 30m}

  - name: clients report long waits of their own
    interval: 1m
    input_series:
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="0.05"}'
        values: 0+1000x70
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="0.05"}'
        values: 0+700x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0+0x70
    alert_rule_test:
      - {alertname: WlacFarTooSlow, eval_time: 10m}

  - name: overload
    interval: 1m
    input_series:
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="0.05"}'
        values: 0+700x70
      - series: 'wlac_request_duration_seconds_bucket{route="/complete", status="200", le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="0.05"}'
        values: 0+700x70
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+1000x70
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0+200x70
      - series: 'wlac_inference_seconds_total{instance="a", work="requests"}'
        values: 0+55x70
      - series: 'wlac_workers{instance="a"}'
        values: 1x70
      - series: 'wlac_inference_seconds_total{instance="b", work="requests"}'
        values: 0+55x70
      - series: 'wlac_workers{instance="b"}'
        values: 2x70
    alert_rule_test:
      - alertname: WlacFarTooSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 10% of completions take more than 50 ms."}
      - alertname: WlacShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 1% of completions get 429."}
      - alertname: WlacSaturated
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "A replica is near its capacity."}

  - name: the only replica stops being ready
    interval: 1m
    input_series:
      - series: 'wlac_ready{job="wlac", instance="a"}'
        values: 1x10 0x30
    alert_rule_test:
      - {alertname: WlacDown, eval_time: 12m}
      - alertname: WlacDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No replica is ready."}
      - alertname: WlacReplicaDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket, job: wlac, instance: a}
            exp_annotations: {summary: "A replica is not ready."}

  - name: a failure and a bad bundle
    interval: 1m
    input_series:
      - series: 'wlac_rejections_total{reason="internal"}'
        values: 0x10 1x30
      - series: 'wlac_reloads_total{instance="a", result="failed"}'
        values: 0x10 1x30
    alert_rule_test:
      - alertname: WlacFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Requests fail with 500 or 507."}
      - {alertname: WlacFailing, eval_time: 30m}
      - alertname: WlacReloadFailed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a, result: failed}
            exp_annotations: {summary: "A reload failed, and the old models serve on."}

  - name: the database restarts, and later stays down
    interval: 15s
    input_series:
      - series: 'wlac_database_up{instance="a"}'
        values: 1x3 0x1 1x13 0x20
    alert_rule_test:
      - {alertname: WlacDatabaseDown, eval_time: 90s}
      - alertname: WlacDatabaseDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: "A replica cannot reach the database, so writes get 503."}

  - name: half of the keystrokes are superseded
    interval: 1m
    input_series:
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0+1030x30
      - series: 'wlac_unanswered_keystrokes_total{reason="overloaded"}'
        values: 0x30
      - series: 'wlac_unanswered_keystrokes_total{reason="overtaken"}'
        values: 0+544x30
    alert_rule_test:
      - alertname: WlacKeystrokesAbandoned
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 10% of completions are superseded (409) or cancelled before their response."}
      - {alertname: WlacShedding, eval_time: 10m}
      - {alertname: WlacKeystrokesRejected, eval_time: 20m}

  - name: every client has the wrong API key
    interval: 1m
    input_series:
      - series: 'wlac_keystroke_latency_seconds_bucket{le="+Inf"}'
        values: 0x30
      - series: 'wlac_unanswered_keystrokes_total{reason="unauthorised"}'
        values: 0+100x30
    alert_rule_test:
      - alertname: WlacKeystrokesRejected
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, reason: unauthorised}
            exp_annotations: {summary: "Over 5% of completions fail with unauthorised."}

  - name: the connection limit is reached
    interval: 1m
    input_series:
      - series: 'wlac_connection_rejections_total{instance="a", reason="overloaded"}'
        values: 0x10 40x20
      - series: 'wlac_connection_rejections_total{instance="a", reason="too_slow"}'
        values: 0+1x30
    alert_rule_test:
      - {alertname: WlacConnectionLimit, eval_time: 9m}
      - alertname: WlacConnectionLimit
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, instance: a, reason: overloaded}
            exp_annotations: {summary: "A replica refuses new connections with 429."}

  - name: one stall, and later one every minute
    interval: 1m
    input_series:
      - series: 'wlac_event_loop_lag_seconds_bucket{instance="a", le="0.5"}'
        values: 0+600x40
      - series: 'wlac_event_loop_lag_seconds_bucket{instance="a", le="+Inf"}'
        values: 0+600x10 6601+600x9 12602+601x19
    alert_rule_test:
      - {alertname: WlacStalling, eval_time: 20m}
      - alertname: WlacStalling
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "A replica stalled for over 0.5 s several times in 15 minutes."}

  - name: HAProxy answers 503 itself, and another balancer is down
    interval: 1m
    input_series:
      - series: 'haproxy_frontend_http_responses_total{proxy="wlac", code="2xx"}'
        values: 0+1000x30
      - series: 'haproxy_frontend_http_responses_total{proxy="wlac", code="5xx"}'
        values: 0+1x10 100+100x20
      - series: 'up{job="wlac-balancer", instance="b"}'
        values: 1x10 0x20
    alert_rule_test:
      - {alertname: WlacBalancerFailing, eval_time: 10m}
      - alertname: WlacBalancerFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "Over 1% of HAProxy's responses are 5xx, including its own."}
      - alertname: WlacBalancerDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, job: wlac-balancer, instance: b}
            exp_annotations: {summary: "A balancer does not respond."}

  - name: one replica vanishes from DNS, and another drains first
    interval: 1m
    input_series:
      - series: 'up{job="wlac", instance="a"}'
        values: 1x40
      - series: 'wlac_ready{job="wlac", instance="a"}'
        values: 1x40
      - series: 'up{job="wlac", instance="b"}'
        values: 1x10 stale
      - series: 'wlac_ready{job="wlac", instance="b"}'
        values: 1x10 stale
      - series: 'up{job="wlac", instance="c"}'
        values: 1x10 stale
      - series: 'wlac_ready{job="wlac", instance="c"}'
        values: 1x9 0 stale
    alert_rule_test:
      - {alertname: WlacReplicaVanished, eval_time: 12m}
      - alertname: WlacReplicaVanished
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: ticket, job: wlac, instance: b}
            exp_annotations: {summary: "A ready replica left service discovery without draining."}

  - name: a replica vanishes and is replaced
    interval: 1m
    input_series:
      - series: 'up{job="wlac", instance="a"}'
        values: 1x10 stale
      - series: 'wlac_ready{job="wlac", instance="a"}'
        values: 1x10 stale
      - series: 'up{job="wlac", instance="b"}'
        values: _x12 1x30
      - series: 'wlac_ready{job="wlac", instance="b"}'
        values: _x12 1x30
    alert_rule_test:
      - {alertname: WlacReplicaVanished, eval_time: 20m}

  - name: a key reload fails until it is repeated
    interval: 1m
    input_series:
      - series: 'wlac_key_reload_failed{instance="a"}'
        values: 0x10 1x60 0x10
    alert_rule_test:
      - alertname: WlacKeyReloadFailed
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: "The API keys could not be reloaded, so revoked keys remain valid."}
      - {alertname: WlacKeyReloadFailed, eval_time: 75m}

  - name: a worker dies, and a GPU fills up
    interval: 1m
    input_series:
      - series: 'wlac_worker_restarts_total{instance="a"}'
        values: 0x10 1x30
      - series: 'wlac_gpu_memory_used_bytes{instance="a", gpu="0"}'
        values: 50x10 99x30
      - series: 'wlac_gpu_memory_total_bytes{instance="a", gpu="0"}'
        values: 100x40
    alert_rule_test:
      - alertname: WlacWorkerRestarted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a}
            exp_annotations: {summary: "A worker process exited and was replaced."}
      - {alertname: WlacGpuMemoryFull, eval_time: 12m}
      - alertname: WlacGpuMemoryFull
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: ticket, instance: a, gpu: "0"}
            exp_annotations: {summary: "A GPU's memory is over 95% full, so a reload may fail."}
