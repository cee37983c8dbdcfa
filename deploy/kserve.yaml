# Lets an InferenceService with `modelFormat: {name: tflite}` run on tflserve. Its storageUri holds
# one model: a .tflite file, or a folder of numbered versions.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: tflserve
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  supportedModelFormats:
    - {name: tflite, version: "1", autoSelect: true, priority: 1}
  protocolVersions: [v1, v2, grpc-v1, grpc-v2]
  containers:
    - name: kserve-container
      image: tflserve:0.1.0 # Where you pushed it.
      args:
        - /mnt/models
        - --model_name={{.Name}}
        - --port=9000
        - --rest_api_port=8080
        - --drain_delay_seconds=5
        - --drain_timeout_seconds=20
      resources:
        requests: {cpu: "1", memory: 1Gi}
        limits: {cpu: "1", memory: 1Gi}
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        readOnlyRootFilesystem: true
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
