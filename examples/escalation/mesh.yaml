# When the price service fails, a manager decides: go on with yesterday's price, or fail the run.
#
#   agentmesh run examples/escalation/mesh.yaml --input '{"item": "lamp"}'    # proceeds
#   agentmesh run examples/escalation/mesh.yaml --input '{"item": "sofa"}'    # fails
name: escalation
manager: {escalate_to: supervisor}
agents:
  price:
    handler: quotes:price
    retries: 0
    yields: {price: number}
    can_call: [{agent: quote}]
  quote: {handler: "quotes:quote"}
  supervisor: {handler: "quotes:supervisor"}
