apiVersion: v1
kind: Pod
metadata:
  {{- include "agentmesh.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "agentmesh.pod" . | nindent 2 }}
  containers:
    - name: test
      image: {{ include "agentmesh.image" . | quote }}
      {{- include "agentmesh.container" . | nindent 6 }}
      command:
        - python
        - -c
        - |
          import contextlib, sys, time, urllib.request
          for _ in range(60):
              with contextlib.suppress(OSError):
                  metrics = urllib.request.urlopen("http://{{ include "agentmesh.fullname" . }}-operator:9090/metrics", timeout=2)
                  if b"agentmesh_operator_connected 1" in metrics.read():
                      sys.exit()
              time.sleep(1)
          sys.exit("the operator does not answer, or cannot reach Kubernetes or NATS; read its log")
