# Two agents that are YAML alone: a prompt each, and yields as the shape of the answer.
#
#   export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 AGENTMESH_MODEL=your-model   # and OPENAI_API_KEY, if it needs one
#   agentmesh run examples/model_agent/mesh.yaml --input '{"ticket": "I was charged twice."}'
name: model-agent
models:
  default: {temperature: 0, max_tokens: 400}
agents:
  triage:
    prompt: Sort this support ticket, and rate its urgency from 1 to 10.
    yields:
      category: {type: string, enum: [billing, technical, other]}
      urgency: integer
    can_call:
      - {agent: writer, call_immediately: true}
  writer:
    prompt: |
      A customer wrote: {{ session.input.ticket }}
      Tell them in one sentence that our {{ input.category }} team is looking into it.
    yields: {reply: string}
