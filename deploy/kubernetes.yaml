# The least that serves well: `kubectl apply -f deploy/kubernetes.yaml`. It serves the image's example
# models until a volume is mounted on /models. The Helm chart adds scaling, spreading and TLS.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tflserve
spec:
  replicas: 2
  selector:
    matchLabels: {app: tflserve}
  template:
    metadata:
      labels: {app: tflserve}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45 # The drain's delay, its timeout of 30 s, and 5 s to exit.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tflserve
          image: tflserve:0.1.0 # Where you pushed it.
          args: [--metrics_port=8502, --drain_delay_seconds=10, --max_connection_age_seconds=60]
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: http, containerPort: 8501}
            - {name: metrics, containerPort: 8502}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /v2/health/live, port: metrics}
            timeoutSeconds: 5
          resources:
            limits: {cpu: 1, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
---
apiVersion: v1
kind: Service
metadata:
  name: tflserve
spec:
  selector: {app: tflserve}
  ports:
    - {name: grpc, port: 8500, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 8501}
