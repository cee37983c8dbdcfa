{{- $volumes := include "tflserve.volumes" . | fromYaml -}}
{{- if and .Values.tls.verifyClients (not .Values.tls.secret) }}
{{- fail "tls.verifyClients needs tls.secret" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "tflserve.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    # A pod whose models do not load exits, so a bad rollout takes no good pod away.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "tflserve.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tflserve.labels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      terminationGracePeriodSeconds: {{ addf .Values.drain.delaySeconds .Values.drain.timeoutSeconds 5 | ceil }}
      serviceAccountName: {{ quote .Values.serviceAccountName }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tflserve.selector" $ | nindent 14 }}
        {{- end }}
      {{- if .Values.models.remote }}
      initContainers:
        - name: fetch-models
          image: {{ .Values.models.remoteImage }}
          args: [copy, --config=/dev/null, {{ quote .Values.models.remote }}, /models]
          {{- with .Values.models.remoteSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "tflserve.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: models, mountPath: /models}
      {{- end }}
      containers:
        - name: tflserve
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "tflserve.args" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
            - {name: metrics, containerPort: 8502}
          # The metrics port is open while models load, and never needs TLS or a token.
          startupProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 1
            failureThreshold: {{ .Values.models.loadSeconds }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "tflserve.containerSecurity" . | nindent 12 }}
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - {name: {{ $name }}, mountPath: /{{ $name }}, readOnly: true}
            {{- end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - {{ set $source "name" $name | toJson }}
        {{- end }}
