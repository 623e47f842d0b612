# For Compose. Kubernetes uses kubernetes.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs: [{targets: ["alertmanager:9093"]}]

scrape_configs:
  - job_name: wlac
    # Every replica behind the name, not a balancer in front of them.
    dns_sd_configs:
      - names: [wlac]
        type: A
        port: 8000
