"""Publishes what two customers do, and then asks for their carts."""

from agentmesh import AgentId, Client, TopicId

EVENTS = [
    ("ada", "cart.added", {"item": "kettle"}),
    ("bo", "cart.added", {"item": "lamp"}),
    ("ada", "cart.emptied", {}),
    ("ada", "cart.added", {"item": "tea"}),
    ("bo", "cart.added", {"item": "bulb"}),
]

with Client() as client:
    for customer, topic, payload in EVENTS:
        ack = client.publish_message(payload, TopicId(topic, customer))
        print(f"{topic} for {customer}: {ack.enqueued_recipient_count} enqueued")
    # A send with the same key queues behind those events, so it sees them all.
    for customer in ("ada", "bo"):
        print(client.send_message({}, AgentId("cart", customer)).response)
