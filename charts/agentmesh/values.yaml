# The one image of the operator, the gateways, the sidecars and Python handlers. Build it from the Dockerfile.
image:
  repository: agentmesh
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
# As [{name: ...}]. Each must also exist in every mesh's namespace.
imagePullSecrets: []

# The one namespace that the operator serves. Empty: all.
watchNamespace: ""

crds:
  # Turn this off for every release in a cluster but one. Uninstalling keeps the CRDs.
  install: true

networkPolicies:
  enabled: true

operator:
  # Every mesh is read again this often, whatever the watches say.
  resyncSeconds: 60
  # How long a change from `agentmesh render` waits for the rest of its objects.
  changeTimeoutSeconds: 60
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

gateway:
  # Variables for every gateway, such as OTEL_EXPORTER_OTLP_ENDPOINT.
  env: {}
  # For meshes that set none.
  resources:
    requests: {cpu: 20m, memory: 96Mi}

sidecar:
  resources:
    requests: {cpu: 10m, memory: 64Mi}

nats:
  image: docker.io/library/nats:2.15-alpine
  # 1, or 3 for streams that survive the loss of a server. It cannot be changed once there is data.
  replicas: 1
  # The most that one mesh may store. Quotas reserve nothing: size the volume for their sum.
  quota: 2Gi
  storage:
    size: 20Gi
    className: "" # default: the cluster's
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  # With a URL here, the chart runs no NATS.
  external:
    url: ""
    # Holds nats.creds, or username and password; for TLS, ca.crt and optionally tls.crt and tls.key.
    # It is looked for in the mesh's namespace, then in the release's.
    secret: ""

monitoring:
  # Added to the PodMonitors and the PrometheusRule, for Prometheus to select them by.
  labels: {}
  podMonitors:
    enabled: false
  alerts:
    enabled: false
  dashboards:
    enabled: false
    labels:
      grafana_dashboard: "1"
