# pip install langgraph
# agentmesh run examples/langgraph_agent/mesh.yaml --input '{"text": "Rain today. Take a coat. Or stay in.", "max_words": 5}'
name: newsroom
agents:
  trimmer:
    handler: newsroom:trim
    yields: {text: string, fits: boolean, cuts: integer}
    can_call:
      - {agent: publisher, condition: fits}
      - {agent: editor, condition: not fits}
  editor:
    agent_type: human
    yields: {text: string}
    can_call: [{agent: late_edition}]
  publisher:
    handler: newsroom:publish
  late_edition:
    handler: newsroom:publish
