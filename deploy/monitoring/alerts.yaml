# Prometheus alert rules. They expect the scrape job to be called "tflserve".
groups:
  - name: tflserve
    rules:
      - alert: TflserveDown
        expr: absent(tflserve_ready{job="tflserve"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is ready.

      - alert: TflserveReplicaDown
        expr: up{job="tflserve"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: TflserveModelBroken
        expr: max by (model, version) (tflserve_model_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} does not load. The log says why."

      - alert: TflserveCallsFail
        expr: |
          sum by (model) (rate(tflserve_requests_total{status=~"DEADLINE_EXCEEDED|INTERNAL|RESOURCE_EXHAUSTED|UNAVAILABLE"}[5m]))
            / sum by (model) (rate(tflserve_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} are refused, late or failed."

      - alert: TflserveCallsWait
        expr: histogram_quantile(0.9, sum by (model, le) (rate(tflserve_queue_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of calls to {{ $labels.model }} wait over 100 ms to start. Add cores or replicas."

      - alert: TflserveMemoryLow
        expr: tflserve_memory_used_bytes / tflserve_memory_budget_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its memory budget, and will refuse calls and new versions."
