{{- if .Values.networkPolicies.enabled }}
{{- $operator := list . "operator" }}
{{- $nats := list . "nats" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "agentmesh.metadata" $operator | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "agentmesh.selector" $operator | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 9090, protocol: TCP}]
{{- if not .Values.nats.external.url }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "agentmesh.metadata" $nats | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "agentmesh.selector" $nats | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4222, protocol: TCP}]
      from:
        - podSelector:
            matchLabels: {{- include "agentmesh.selector" $operator | nindent 14 }}
        - podSelector:
            matchLabels: {app.kubernetes.io/managed-by: agentmesh}
          {{- if .Values.watchNamespace }}
          namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote .Values.watchNamespace }}}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
    - ports: [{port: 6222, protocol: TCP}]
      from:
        - podSelector:
            matchLabels: {{- include "agentmesh.selector" $nats | nindent 14 }}
{{- end }}
{{- end }}
