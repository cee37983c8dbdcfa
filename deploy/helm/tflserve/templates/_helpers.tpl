{{/* Short enough to leave room for a suffix. */}}
{{- define "tflserve.name" -}}
{{- $name := ternary .Release.Name (printf "%s-tflserve" .Release.Name) (contains "tflserve" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "tflserve.selector" -}}
app.kubernetes.io/name: tflserve
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "tflserve.labels" -}}
{{ include "tflserve.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "tflserve.metadata" -}}
name: {{ include "tflserve.name" . }}
labels: {{- include "tflserve.labels" . | nindent 2 }}
{{- end }}

{{- define "tflserve.containerSecurity" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
readOnlyRootFilesystem: true
{{- end }}

{{- define "tflserve.args" -}}
{{- with .Values -}}
- --metrics_port=8502
- --drain_delay_seconds={{ .drain.delaySeconds }}
- --drain_timeout_seconds={{ .drain.timeoutSeconds }}
- --max_connection_age_seconds={{ .maxConnectionAgeSeconds }}
- --log_format=json
{{- if .models.config }}
- --model_config_file=/config/models.config
- --model_config_file_poll_wait_seconds=10
{{- end }}
{{- if .tls.secret }}
- --tls_cert_file=/tls/tls.crt
- --tls_key_file=/tls/tls.key
{{- end }}
{{- if .tls.verifyClients }}
- --tls_client_ca_file=/tls/ca.crt
{{- end }}
{{- if .tokenSecret }}
- --auth_token_file=/token/token
{{- end }}
{{- range .extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
{{- end }}

{{/* The volumes in use, by name. Each is mounted on /NAME. */}}
{{- define "tflserve.volumes" -}}
{{- if and .Values.models.volume .Values.models.remote }}
{{- fail "set models.volume or models.remote, not both" }}
{{- end }}
{{- with .Values.models.volume }}
models: {{ toJson . }}
{{- end }}
{{- if .Values.models.remote }}
models: {emptyDir: {}}
{{- end }}
{{- if .Values.models.config }}
config: {configMap: {name: {{ include "tflserve.name" . }}}}
{{- end }}
{{- with .Values.tls.secret }}
tls: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- with .Values.tokenSecret }}
token: {secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}
