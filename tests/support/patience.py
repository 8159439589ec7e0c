"""Lengthens waits of the product that a stalled machine would outlast."""

from unittest.mock import patch

from agentmesh.bus import admin
from agentmesh.bus.index import Index


def await_index(mesh):
    """Lists and rates wait only a few seconds for the index, and then answer with what it has."""
    mesh.on_bus(lambda bus: Index(bus).caught_up(60))


def patient_lists():
    """As `await_index`, before each list of an `inline` mesh."""
    caught_up = Index.caught_up
    return patch.object(Index, "caught_up", lambda index, *_: caught_up(index, 60))


def patient_queues():
    """For an `inline` mesh that starts within it. After a stall, a message would come again and be worked on twice."""
    return patch.object(admin, "ACK_WAIT_SECONDS", 60)
