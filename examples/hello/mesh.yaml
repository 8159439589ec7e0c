# The smallest mesh:  agentmesh run mesh.yaml --input '{"name": "Ada"}'
name: hello
agents:
  greeter:
    handler: greeter:greet
