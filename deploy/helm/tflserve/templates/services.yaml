apiVersion: v1
kind: Service
metadata: {{- include "tflserve.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "tflserve.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8500, appProtocol: {{ if .Values.tls.secret }}https{{ else }}kubernetes.io/h2c{{ end }}}
    - {name: http, port: 8501}
---
# Its name resolves to every ready pod, for clients that balance calls themselves.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tflserve.name" . }}-headless
  labels: {{- include "tflserve.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "tflserve.selector" . | nindent 4 }}
  ports:
    - {name: grpc, port: 8500}
    - {name: http, port: 8501}
    - {name: metrics, port: 8502}
