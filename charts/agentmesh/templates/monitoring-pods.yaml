{{- if .Values.monitoring.podMonitors.enabled }}
{{- range $component, $port := dict "gateway" "http" "agent" "metrics" "operator" "metrics" }}
{{- $metadata := include "agentmesh.metadata" (list $ $component) | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{ mergeOverwrite $metadata (dict "labels" $.Values.monitoring.labels) | toJson }}
spec:
  {{- if eq $component "operator" }}
  selector:
    matchLabels: {{- include "agentmesh.selector" (list $ $component) | nindent 6 }}
  {{- else }}
  selector:
    matchLabels:
      app.kubernetes.io/managed-by: agentmesh
      app.kubernetes.io/component: {{ $component }}
  namespaceSelector:
    {{- with $.Values.watchNamespace }}
    matchNames: [{{ quote . }}]
    {{- else }}
    any: true
    {{- end }}
  {{- end }}
  podMetricsEndpoints:
    - port: {{ $port }}
      # The dashboards and alerts find `up` and the process metrics by job and mesh.
      relabelings:
        - {action: replace, targetLabel: job, replacement: agentmesh-{{ $component }}}
        - {action: replace, targetLabel: mesh, sourceLabels: [__meta_kubernetes_pod_label_agentmesh_dev_mesh]}
      metricRelabelings:
        - {action: labeldrop, regex: exported_mesh}
{{- end }}
{{- end }}
