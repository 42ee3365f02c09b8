# The part of prometheus.yml that concerns talon-imessage.
rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: talon-imessage
    # Make the token with: talon-imessage tokens create Prometheus --scope metrics
    authorization:
      credentials_file: talon-imessage.token
    # Each replica reports only its own accounts, so scrape every one, and not a load balancer.
    dns_sd_configs:
      - names: [talon-imessage-replicas.talon-imessage.svc.cluster.local]
        type: A
        port: 8787
