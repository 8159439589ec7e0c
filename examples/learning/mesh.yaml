# One of two routes keeps giving incomplete answers. Soon after its tenth result, it is skipped. No model is needed.
#
#   export AGENTMESH_TOKEN=try-it
#   agentmesh up examples/learning/mesh.yaml --port 8080 &
#   for n in $(seq 30); do
#     curl -s -H "Authorization: Bearer try-it" --json '{"input": {"item": "lamp"}}' "127.0.0.1:8080/v1/runs?wait=end"
#   done
#   agentmesh routes
name: learning
manager:
  routing: {mode: learning, confidence_threshold: 0.7}
agents:
  buyer:
    handler: shops:buyer
    can_call:
      - {agent: steady_shop, pinned: true}
      - {agent: shaky_shop, condition: "item in ['lamp', 'desk']"}
  steady_shop: {handler: "shops:steady", yields: {price: number}}
  shaky_shop: {handler: "shops:shaky", yields: {price: number}}
