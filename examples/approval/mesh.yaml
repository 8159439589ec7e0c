# A refund waits for a person. Nothing can start `pay` without their yes.
#
#   agentmesh run examples/approval/mesh.yaml --input '{"order": "A-17", "amount": 250}' \
#     --answer reviewer '{"approved": true}'
#
# Or let it wait, through a restart if you like:
#
#   agentmesh up examples/approval/mesh.yaml &
#   agentmesh run --input '{"order": "A-17", "amount": 250}'
#   agentmesh approve last approved=true
name: approval
agents:
  prepare:
    handler: refunds:prepare
    yields: {order: string, refund: number}
    can_call: [{agent: reviewer}]
  reviewer:
    agent_type: human
    description: Should this refund be paid?
    timeout: 2d
    yields: {approved: boolean}
    can_call: [{agent: pay, condition: approved}]
  pay: {handler: "refunds:pay"}
