# Posts every alert to one webhook. To page on `severity: page` alone, or to use Slack, PagerDuty or
# e-mail, add routes and receivers: https://prometheus.io/docs/alerting/latest/configuration/
route:
  receiver: webhook
  group_by: [alertname]
  group_wait: 10s
  repeat_interval: 24h
  routes:
    - {matchers: ['severity="page"'], repeat_interval: 1h}

receivers:
  - name: webhook
    webhook_configs:
      - url_file: /run/secrets/alerts/url # a file, since such URLs contain a token

inhibit_rules:
  - source_matchers: ['alertname="WlacDown"']
    target_matchers: ['alertname=~"WlacReplicaDown|WlacReplicaVanished|WlacBalancerFailing"']
