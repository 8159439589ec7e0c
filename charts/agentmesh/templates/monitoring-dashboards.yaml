{{- if .Values.monitoring.dashboards.enabled }}
{{- $metadata := include "agentmesh.metadata" (list . "dashboards") | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata: {{ mergeOverwrite $metadata (dict "labels" .Values.monitoring.dashboards.labels) | toJson }}
data: {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
