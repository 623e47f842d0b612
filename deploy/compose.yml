# Set WLAC_API_KEY, DATABASE_PASSWORD, GRAFANA_PASSWORD and ALERT_WEBHOOK_URL, then:
#   docker compose -f deploy/compose.yml up
name: wlac

services:
  wlac:
    build: {context: .., target: cpu}
    environment:
      WLAC_API_KEY: ${WLAC_API_KEY:?set it to 16 or more random characters}
      WLAC_DATABASE_URL: postgresql://wlac@database/wlac
      PGPASSWORD: ${DATABASE_PASSWORD:?set one for PostgreSQL's user wlac}
    depends_on: {database: {condition: service_healthy}}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["projects:/data"] # the index, and any projects that are not copied to the database yet
    stop_grace_period: 70s
    restart: unless-stopped

  database:
    image: postgres:18
    # The DETAIL and CONTEXT of an error can quote a row.
    command: [-c, log_error_verbosity=terse]
    environment:
      POSTGRES_USER: wlac
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set one for PostgreSQL's user wlac}
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, wlac], interval: 2s, retries: 30}
    volumes: ["database:/var/lib/postgresql"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./prometheus:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    secrets: [{source: alert_webhook_url, target: /run/secrets/alerts/url}]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set one for Grafana's user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/wlac.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

secrets:
  alert_webhook_url: {environment: ALERT_WEBHOOK_URL}

volumes:
  alertmanager:
  database:
  projects:
  prometheus:
