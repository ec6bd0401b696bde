# No image is published. Build the Dockerfile, push it, and name it here.
image:
  repository: ""
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What users call this cluster. Each cluster needs its own name, and keeps it.
context: in-cluster

redis:
  # A Secret of yours in the release's namespace, and its key that holds BROKER_REDIS_URL.
  secret: broker-redis
  key: url
  prefix: broker

# The worker config. Jobs run in kubernetes.namespace, which must exist, or else in the release's.
# The roles follow its `namespace`, `ports` and `remote_identity`.
config: {}

# One is active, and the others stand by.
replicas: 2

rbac:
  create: true
  # Grants nothing outside the jobs' namespace. kube-scheduler alone then picks nodes.
  namespaceOnly: false

serviceAccount:
  existing: ""  # The name of an account to use, in place of a new one.
  annotations: {}

# For the Prometheus Operator, whose custom resources must be installed.
podMonitor:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 250m, memory: 256Mi}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001  # null where the cluster assigns one, as OpenShift does.
  seccompProfile: {type: RuntimeDefault}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}  # Default: on different nodes, where there are any.

# For Redis's certificate authority, templates, or a policy hook.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
