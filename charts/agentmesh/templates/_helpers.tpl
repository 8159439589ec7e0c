{{/* Short enough for a StatefulSet's revision label. */}}
{{- define "agentmesh.fullname" -}}
{{- ternary .Release.Name (printf "%s-agentmesh" .Release.Name) (contains "agentmesh" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{- define "agentmesh.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{ .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) }}
{{- end }}

{{/* These three take (list $ component). */}}
{{- define "agentmesh.selector" -}}
app.kubernetes.io/name: agentmesh
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "agentmesh.labels" -}}
{{ include "agentmesh.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "agentmesh.metadata" -}}
name: {{ include "agentmesh.fullname" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "agentmesh.labels" . | nindent 2 }}
{{- end }}

{{/* What the restricted Pod Security level asks of a pod, and of a container. */}}
{{- define "agentmesh.pod" -}}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "agentmesh.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "agentmesh.placement" -}}
{{- with .nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Read by agentmesh_operator/config.py. */}}
{{- define "agentmesh.operatorConfig" -}}
{{- $name := include "agentmesh.fullname" . -}}
namespace: {{ .Release.Namespace | quote }}
watchNamespace: {{ .Values.watchNamespace | quote }}
image: {{ include "agentmesh.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
networkPolicies: {{ .Values.networkPolicies.enabled }}
resyncSeconds: {{ .Values.operator.resyncSeconds }}
changeTimeoutSeconds: {{ .Values.operator.changeTimeoutSeconds }}
gatewayResources: {{ .Values.gateway.resources | default dict | toJson }}
sidecarResources: {{ .Values.sidecar.resources | default dict | toJson }}
{{- $env := dict }}
{{- range $key, $value := .Values.gateway.env }}
{{- $_ := set $env $key (kindIs "string" $value | ternary $value (toJson $value)) }}
{{- end }}
gatewayEnv: {{ toJson $env }}
nats:
  replicas: {{ .Values.nats.replicas }}
{{- if .Values.nats.external.url }}
  url: {{ .Values.nats.external.url | quote }}
  externalSecret: {{ .Values.nats.external.secret | quote }}
{{- else }}
  {{- $unit := get (dict "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776) (trunc -2 .Values.nats.quota) }}
  url: nats://{{ $name }}-nats.{{ .Release.Namespace }}.svc:4222
  keysSecret: {{ $name }}-nats-keys
  quotaBytes: {{ mul (regexFind "[0-9]+" .Values.nats.quota) $unit }}
{{- end }}
{{- end }}

{{- define "agentmesh.natsConfig" -}}
{{- $clustered := gt (int .Values.nats.replicas) 1 -}}
include ../auth/auth.conf
server_name: $POD_NAME
port: 4222
http_port: 8222
resolver { type: full, dir: "/data/accounts" }
jetstream {
  # A cluster deletes streams that it did not make, so it must never be shown a single server's.
  store_dir: "/data/{{ ternary "cluster" "single" $clustered }}"
  {{- if not (regexMatch ":2\\.9([^0-9]|$)" .Values.nats.image) }}
  sync_interval: always
  {{- end }}
  # The meshes' quotas are the limit. A lower figure here would refuse new accounts on an empty disk.
  max_file_store: 1000T
  max_memory_store: 0
}
{{- if $clustered }}
lame_duck_grace_period: "2s"
lame_duck_duration: "30s"
cluster {
  name: agentmesh
  port: 6222
  no_advertise: true
  authorization { user: route, password: $ROUTE_PASSWORD }
  routes: $ROUTES
}
{{- end }}
{{- end }}
