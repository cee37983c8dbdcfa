# For `promtool test rules`: a replica that is well for 10 minutes, and then has every trouble.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tflserve"}', values: 1x10 0x20}
      - {series: 'tflserve_ready{job="tflserve"}', values: 1x10 0x20}
      - {series: 'tflserve_model_broken{model="m", version="2"}', values: 0x10 1x20}
      - {series: 'tflserve_requests_total{model="m", status="OK"}', values: 0+100x30}
      - {series: 'tflserve_requests_total{model="m", status="INVALID_ARGUMENT"}', values: 0+50x30}
      - {series: 'tflserve_requests_total{model="m", status="RESOURCE_EXHAUSTED"}', values: 0x10 5+5x20}
      - {series: 'tflserve_queue_duration_seconds_bucket{model="m", le="0.1"}', values: 0+100x10 1000x20}
      - {series: 'tflserve_queue_duration_seconds_bucket{model="m", le="1"}', values: 0+100x30}
      - {series: 'tflserve_queue_duration_seconds_bucket{model="m", le="+Inf"}', values: 0+100x30}
      - {series: tflserve_memory_used_bytes, values: 50x10 95x20}
      - {series: tflserve_memory_budget_bytes, values: 100x30}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TflserveDown"}', value: 1}
          - {labels: '{alertname="TflserveReplicaDown"}', value: 1}
          - {labels: '{alertname="TflserveModelBroken"}', value: 1}
          - {labels: '{alertname="TflserveCallsFail"}', value: 1}
          - {labels: '{alertname="TflserveCallsWait"}', value: 1}
          - {labels: '{alertname="TflserveMemoryLow"}', value: 1}
