{{- if .Values.grpcRoute.parentRefs }}
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {{- include "tflserve.metadata" . | nindent 2 }}
spec:
  parentRefs: {{ toJson .Values.grpcRoute.parentRefs }}
  hostnames: {{ toJson .Values.grpcRoute.hostnames }}
  rules:
    - backendRefs:
        - {name: {{ include "tflserve.name" . }}, port: 8500}
{{- end }}
