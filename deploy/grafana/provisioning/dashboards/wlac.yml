apiVersion: 1
providers:
  - name: wlac
    type: file
    options: {path: /etc/grafana/dashboards}
