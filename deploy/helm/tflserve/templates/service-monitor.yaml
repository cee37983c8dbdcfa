{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tflserve.name" . }}
  labels: {{ include "tflserve.labels" . | fromYaml | merge (dict) .Values.serviceMonitor.labels | toJson }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "tflserve.selector" . | nindent 6 }}
  endpoints:
    - port: metrics # Only the headless Service has it, so each pod is scraped once.
{{- end }}
