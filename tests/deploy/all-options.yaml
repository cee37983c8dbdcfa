# Chart values that turn on everything optional.
models:
  remote: ":s3,env_auth:bucket/models"
  remoteSecret: storage
  config: |
    model_config_list { config { name: "iris" base_path: "/models/iris" } }
extraArgs: [--max_queue_length=64]
autoscaling: {enabled: false}
replicas: 3
tls: {secret: certificate, verifyClients: true}
tokenSecret: token
serviceMonitor: {enabled: true, labels: {release: prometheus}}
grpcRoute: {parentRefs: [{name: gateway}], hostnames: [models.example.com]}
podAnnotations: {team: search}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: inference, operator: Exists}]
