# Scrapes the relay that docker-compose.yml starts on this machine, and loads the example alerts.
# docs/operating.md describes them. First, in the folder of docker-compose.yml:
#
#   docker compose exec -T relay hive-relay token --metrics --expires 10y > deploy/prometheus/hive.token
#   docker compose exec -T relay hive-relay certificate > deploy/prometheus/relay.pem

global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hive
    scheme: https
    authorization:
      credentials_file: hive.token
    tls_config:
      ca_file: relay.pem
      # The relay's own certificate has this name, at whatever address it is reached.
      server_name: localhost
    static_configs:
      - targets: ["127.0.0.1:7878"]
