# Events, in order for each customer.
#
#   export AGENTMESH_TOKEN=secret AGENTMESH_URL=http://127.0.0.1:8080
#   agentmesh up examples/events/mesh.yaml --port 8080 &
#   python examples/events/shopper.py
name: events
agents:
  cart:
    handler: shop:Cart
    subscriptions:
      - {topic: cart., kind: prefix, mode: stateful}
  analytics:
    handler: shop:record_sale
    subscriptions:
      - {topic: cart.added, mode: stateless}
