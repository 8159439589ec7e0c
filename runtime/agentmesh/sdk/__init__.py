"""What a Python agent or caller uses. It imports neither NATS nor pydantic."""
