{{- if not .Values.nats.external.url }}
{{- $nats := list . "nats" }}
{{- $name := printf "%s-nats" (include "agentmesh.fullname" .) }}
{{- $replicas := int .Values.nats.replicas }}
{{- $running := dig "spec" "replicas" 0 (lookup "apps/v1" "StatefulSet" .Release.Namespace $name) | int }}
{{- if and $running (ne $running $replicas) }}
{{- fail (printf "nats.replicas: %d servers cannot take over the streams of %d; keep %d, or install a new release" $replicas $running $running) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "agentmesh.metadata" $nats | nindent 2 }}
data:
  nats.conf: | {{- include "agentmesh.natsConfig" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "agentmesh.metadata" $nats | nindent 2 }}
spec:
  selector: {{- include "agentmesh.selector" $nats | nindent 4 }}
  ports:
    - {name: client, port: 4222}
---
apiVersion: v1
kind: Service
metadata: {{- include "agentmesh.metadata" (list . "nats-peers") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # servers become ready by finding each other
  selector: {{- include "agentmesh.selector" $nats | nindent 4 }}
  ports:
    - {name: routes, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "agentmesh.metadata" $nats | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  serviceName: {{ $name }}-peers
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "agentmesh.selector" $nats | nindent 6 }}
  template:
    metadata:
      # Without the chart's version, which would restart the servers at every upgrade.
      labels: {{- include "agentmesh.selector" $nats | nindent 8 }}
        app.kubernetes.io/managed-by: {{ .Release.Service }}
      annotations:
        agentmesh.dev/config: {{ include "agentmesh.natsConfig" . | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      {{- include "agentmesh.pod" . | nindent 6 }}
      {{- include "agentmesh.placement" .Values.nats | indent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "agentmesh.selector" $nats | nindent 14 }}
        {{- end }}
      containers:
        - name: nats
          image: {{ .Values.nats.image | quote }}
          {{- include "agentmesh.container" . | nindent 10 }}
          args: [--config, /etc/agentmesh/config/nats.conf]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- if gt $replicas 1 }}
            - name: ROUTE_PASSWORD
              valueFrom: {secretKeyRef: {name: {{ $name }}-keys, key: routes}}
            - name: ROUTES
              {{- $routes := list }}
              {{- range until $replicas }}
              {{- $routes = append $routes (printf "nats://route:$(ROUTE_PASSWORD)@%s-%d.%s-peers.%s.svc:6222" $name . $name $.Release.Namespace) }}
              {{- end }}
              value: {{ toJson $routes | quote }}
          lifecycle:
            # Hands its streams' leadership to the other servers, then lets its clients go.
            preStop:
              exec: {command: [nats-server, --signal, ldm=1]}
            {{- end }}
          ports:
            - {name: client, containerPort: 4222}
            - {name: routes, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # Passes once every stream has caught up, so a rolling update never takes the next server too early.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          # After one failed write, as on a full disk, a stream refuses all writes until the server restarts. Only the
          # full check shows that. In a cluster it also fails while there is no quorum, so it gets longer there.
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 10
            failureThreshold: {{ gt $replicas 1 | ternary 30 3 }}
            timeoutSeconds: 10
          resources: {{ toJson .Values.nats.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/agentmesh/config, readOnly: true}
            - {name: auth, mountPath: /etc/agentmesh/auth, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        # The operator makes this Secret at its first start. The root key in it is not mounted.
        - name: auth
          secret:
            secretName: {{ $name }}-keys
            items: [{key: auth.conf, path: auth.conf}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.nats.storage.size | quote }}}
{{- if gt $replicas 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "agentmesh.metadata" $nats | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "agentmesh.selector" $nats | nindent 6 }}
{{- end }}
{{- end }}
