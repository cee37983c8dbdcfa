global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: tflserve
    static_configs:
      - targets: ["tflserve:8501"]
