{{- $operator := list . "operator" }}
{{- $account := printf "%s-operator" (include "agentmesh.fullname" .) }}
{{- $name := printf "%s-%s" $account .Release.Namespace }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "agentmesh.metadata" $operator | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "agentmesh.labels" $operator | nindent 4 }}
rules:
  - apiGroups: [agentmesh.dev]
    resources: [agentmeshes, agents]
    verbs: [get, list, watch]
  - apiGroups: [agentmesh.dev]
    resources: [agentmeshes/status, agents/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  # Kubernetes asks for delete from whoever changes an owner reference, as a mesh that is applied again does.
  - apiGroups: [""]
    resources: [services, secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "agentmesh.labels" $operator | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- $external := .Values.nats.external }}
{{- if and .Values.watchNamespace (or $external.secret (not $external.url)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "agentmesh.metadata" (list . "keys") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ empty $external.url | ternary (printf "%s-nats-keys" (include "agentmesh.fullname" .)) $external.secret | quote }}]
    verbs: [get]
  {{- if not $external.url }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "agentmesh.metadata" (list . "keys") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "agentmesh.fullname" . }}-keys}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
