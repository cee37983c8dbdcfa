{{- if .Values.models.config }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tflserve.metadata" . | nindent 2 }}
data:
  models.config: {{ quote .Values.models.config }}
{{- end }}
