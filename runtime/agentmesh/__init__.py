"""Durable teams of AI agents."""
