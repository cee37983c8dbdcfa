apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "tflserve.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "tflserve.selector" . | nindent 6 }}
