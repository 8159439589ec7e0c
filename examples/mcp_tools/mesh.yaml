# A model agent that may use one of an MCP server's two tools. It needs agentmesh[mcp].
#
#   export OPENAI_BASE_URL=http://127.0.0.1:11434/v1 AGENTMESH_MODEL=your-model   # and OPENAI_API_KEY, if it needs one
#   python examples/mcp_tools/warehouse.py 8765 &
#   agentmesh run examples/mcp_tools/mesh.yaml --input '{"question": "How many lamps are in stock?"}'
name: mcp-tools
models:
  default: {temperature: 0, max_tokens: 400}
agents:
  clerk:
    prompt: Answer the question about our stock. Look it up; do not guess.
    tools:
      - {url: "http://127.0.0.1:8765/mcp", allow: [count_stock]}
    max_tool_turns: 3
    yields: {in_stock: integer}
