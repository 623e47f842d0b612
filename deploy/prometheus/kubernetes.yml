# The names are headless Services of ../kubernetes/monitoring.yaml.
global:
  scrape_interval: 2s # below WLAC_DRAIN_SECONDS, so that a replica is seen to drain before it exits
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs: [{targets: ["127.0.0.1:9093"]}]

scrape_configs:
  - job_name: wlac
    dns_sd_configs:
      - {names: [wlac-replica-metrics], type: A, port: 8000, refresh_interval: 10s}
  - job_name: wlac-balancer
    scrape_interval: 15s
    dns_sd_configs:
      - {names: [wlac-balancer-metrics], type: A, port: 8405, refresh_interval: 10s}
