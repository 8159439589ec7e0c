# A2A both ways: the mesh calls a remote agent, and is called as one.
#   export AGENTMESH_TOKEN=$(openssl rand -hex 16)
#   python examples/a2a/carrier.py &
#   agentmesh up examples/a2a/mesh.yaml &
#   python examples/a2a/ask.py 2.5
name: shipping
description: Says what it costs to ship a parcel of so many `kilos`.
agents:
  carrier:
    a2a: http://127.0.0.1:9999
    yields: {cents: integer}
    can_call: [{agent: offer}]
  offer:
    handler: shop:offer
