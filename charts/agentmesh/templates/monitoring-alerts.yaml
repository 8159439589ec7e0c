{{- if .Values.monitoring.alerts.enabled }}
{{- $metadata := include "agentmesh.metadata" (list . "alerts") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ mergeOverwrite $metadata (dict "labels" .Values.monitoring.labels) | toJson }}
spec: {{- .Files.Get "alerts/rules.yaml" | nindent 2 }}
{{- end }}
