image:
  repository: tflserve
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# With neither `volume` nor `remote`, the image's example models are served.
models:
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}. It is watched for new versions.
  volume: {}
  # Object storage, as rclone spells it, such as ":s3,env_auth:bucket/models". An init container
  # copies it once, when a pod starts.
  remote: ""
  remoteImage: docker.io/rclone/rclone:1.68
  remoteSecret: "" # A Secret whose keys become that container's environment.
  # The text of a --model_config_file, with paths under /models. Pods reread it when it changes.
  config: ""
  loadSeconds: 300 # How long a new pod may take to load them all.

extraArgs: [] # Further flags of `tflserve serve`.

# The daemon sizes its workers and its memory budget by the limits. Requests default to them.
resources:
  limits:
    cpu: 1
    memory: 1Gi

replicas: 2 # Without autoscaling.
autoscaling:
  enabled: true
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70
maxUnavailable: 1 # The disruption budget.

# The pod's grace period is worked out from these two.
drain:
  delaySeconds: 10 # Still answering, while load balancers notice that the pod is going.
  timeoutSeconds: 30 # Then finishing the calls under way.
maxConnectionAgeSeconds: 60 # Clients then reconnect, and so find new pods. 0 means never.

service:
  type: ClusterIP
  annotations: {}

tls:
  secret: "" # A Secret with tls.crt and tls.key.
  verifyClients: false # Against that Secret's ca.crt.
tokenSecret: "" # A Secret whose `token` is the bearer token that calls need.

serviceMonitor: # Needs the Prometheus Operator.
  enabled: false
  labels: {}
grpcRoute: # Needs the Gateway API.
  parentRefs: [] # The route is made if there are any.
  hostnames: []

spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]
serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
