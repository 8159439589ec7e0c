{{- $operator := list . "operator" }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "agentmesh.metadata" $operator | nindent 2 }}
spec:
  # Never two at once. Meshes go on working while there is none.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "agentmesh.selector" $operator | nindent 6 }}
  template:
    metadata:
      labels: {{- include "agentmesh.labels" $operator | nindent 8 }}
    spec:
      serviceAccountName: {{ include "agentmesh.fullname" . }}-operator
      {{- include "agentmesh.pod" . | nindent 6 }}
      {{- include "agentmesh.placement" .Values.operator | indent 6 }}
      containers:
        - name: operator
          image: {{ include "agentmesh.image" . | quote }}
          {{- include "agentmesh.container" . | nindent 10 }}
          command: [python, -m, agentmesh_operator]
          env:
            - name: POD_ID # without it, kopf needs the user to have a name
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: AGENTMESH_OPERATOR_CONFIG
              value: {{ include "agentmesh.operatorConfig" . | fromYaml | toJson | quote }}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: health, containerPort: 8081}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 20
            timeoutSeconds: 10
          resources: {{ toJson .Values.operator.resources }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: v1
kind: Service
metadata: {{- include "agentmesh.metadata" $operator | nindent 2 }}
spec:
  selector: {{- include "agentmesh.selector" $operator | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
