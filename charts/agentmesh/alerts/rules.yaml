# A Prometheus rule file. Counters are summed over replicas. Every gateway replica reports the same gauges, so of those
# we take the greatest. Two namespaces may each have a mesh of one name.
groups:
  - name: agentmesh.routing
    rules:
      - alert: AgentMeshRouteFailing
        # A learned rate outlives its route and its traffic, so it takes recent failures too.
        expr: |
          max by (namespace, mesh, source, target) (agentmesh_route_failing) == 1
          and sum by (namespace, mesh, source, target) (increase(agentmesh_route_results_total{result="failure"}[30m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: the route {{ $labels.source }} → {{ $labels.target }} is failing"
          description: Its success rate is below the mesh's confidence_threshold. `agentmesh explain` gives a run's errors.
      - alert: AgentMeshRouteSkipped
        expr: |
          sum by (namespace, mesh, source, target) (increase(agentmesh_route_decisions_total{verdict="skipped"}[15m])) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: the route {{ $labels.source }} → {{ $labels.target }} is being skipped"
          description: Its target misses work that matched. Mend the target, or pin the route.
      - alert: AgentMeshConditionErrors
        expr: sum by (namespace, mesh, source, target) (increase(agentmesh_condition_errors_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: the condition of {{ $labels.source }} → {{ $labels.target }} cannot be evaluated"
          description: A name that it reads is missing or has the wrong type. `agentmesh explain` says which.
      - alert: AgentMeshGateStuck
        expr: sum by (namespace, mesh, agent) (increase(agentmesh_gate_rounds_total{result="stuck"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: rounds of the gate {{ $labels.agent }} cannot hold"
          description: An agent that it waits for keeps failing or being left out.
      - alert: AgentMeshRunsFailing
        expr: |
          (sum by (namespace, mesh) (increase(agentmesh_runs_total{status="failed"}[15m])) >= 3)
          / sum by (namespace, mesh) (increase(agentmesh_runs_total[15m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: more than a tenth of its runs fail"
          description: "`agentmesh runs` lists them, and `agentmesh explain` gives each one's cause."

  - name: agentmesh.waiting
    rules:
      - alert: AgentMeshNoReplica
        expr: |
          max by (namespace, mesh, agent) (agentmesh_queue_depth) > 0
          unless on (namespace, mesh, agent) agentmesh_agent_up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: work waits for {{ $labels.agent }}, and no replica takes it"
          description: The steps fail once their queue_timeout passes. Look at the agent's pods.
      - alert: AgentMeshQueueSlow
        expr: max by (namespace, mesh, agent) (agentmesh_queue_age_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: a step of {{ $labels.agent }} is more than 15 minutes old"
          description: Give the agent more replicas or concurrency, unless its calls take that long.
      - alert: AgentMeshApprovalWaiting
        expr: max by (namespace, mesh) (agentmesh_approval_age_seconds) > 86400
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: a request has waited more than a day for a person"
          description: It fails at its agent's timeout. Answer it with `agentmesh approve`.
      - alert: AgentMeshWorkRefused
        expr: sum by (namespace, mesh) (increase(agentmesh_deliveries_total{outcome="policy_rejected"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }} keeps refusing work"
          description: A queue or its storage is full, payloads are too large, or callers ask for what they may not.

  - name: agentmesh.platform
    rules:
      - alert: AgentMeshGatewayDown
        expr: |
          count by (namespace, mesh) (up{job=~"agentmesh-(gateway|agent)"})
          unless on (namespace, mesh) up{job="agentmesh-gateway"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: no gateway answers"
          description: No run can be started or approved, and no timer fires. Look at the gateway's pods.
      - alert: AgentMeshBrokerUnreachable
        expr: max by (namespace, mesh) (agentmesh_broker_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: no gateway can read from NATS"
          description: Runs stand still until it is back. Look at the NATS servers and their volumes.
      - alert: AgentMeshStorageFilling
        expr: max by (namespace, mesh) (agentmesh_storage_used_ratio) > 0.7
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }} uses more than 70% of its quota"
          description: It refuses new work at 80%. Shorten its retention, or raise the chart's nats.quota.
      - alert: AgentMeshIndexBehind
        expr: max by (namespace, mesh) (agentmesh_index_lag_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.mesh }}: its index is more than a minute behind"
          description: Lists of runs, learned rates and counters are late. Look at the gateway's log and its CPU.
      - alert: AgentMeshOperatorDown
        expr: absent(agentmesh_operator_connected == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The agentmesh operator is down, or cannot reach Kubernetes or NATS
          description: Meshes go on working, but no change to them goes live.
      - alert: AgentMeshReconcileErrors
        expr: sum by (namespace) (increase(agentmesh_reconciles_total{result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agentmesh operator in {{ $labels.namespace }} keeps failing on a mesh"
          description: Its log names the mesh and the error.
      - alert: AgentMeshStalled
        expr: sum by (namespace) (increase(agentmesh_reconciles_total{result="stalled"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agentmesh operator in {{ $labels.namespace }} cannot apply a mesh"
          description: Its last good revision goes on serving. `kubectl get agentmeshes -A` says which mesh, and why.
