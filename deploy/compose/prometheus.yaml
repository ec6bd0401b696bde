global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: kube-broker
    static_configs:
      - targets: ["worker:9464"]
