# A condition takes the clear case. A model then reads the narration, and may add more targets.
#
#   export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 AGENTMESH_MODEL=your-model   # and OPENAI_API_KEY, if it needs one
#   agentmesh run examples/narration/mesh.yaml --input '{"ticket": "Charged twice again. I want to cancel."}'
name: narration
models:
  default: {max_tokens: 400}
agents:
  triage:
    handler: desk:triage
    yields: {ticket: string, about_money: boolean}
    can_call:
      - {agent: billing, condition: about_money}
    narration: If the customer wants to cancel, route to retention.
  billing:
    description: Refunds wrong charges.
    handler: desk:billing
  retention:
    description: Keeps customers who want to leave.
    handler: desk:retention
