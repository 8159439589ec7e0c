# A model picks who speaks next, until it has an answer for the caller.
#
#   export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 AGENTMESH_MODEL=your-model   # and OPENAI_API_KEY, if it needs one
#   agentmesh run examples/router/mesh.yaml --input '{"message": "I was charged twice."}'
#   agentmesh prompt examples/router/mesh.yaml desk
name: router
models:
  default: {max_tokens: 400}
agents:
  desk:
    router:
      agents: [billing, tech]
      instruction: Once an agent has answered, pass its answer on to the caller.
      max_handoffs: 3
  billing:
    description: Wrong charges, refunds and invoices.
    handler: specialists:billing
  tech:
    description: Trouble signing in, errors and outages.
    handler: specialists:tech
