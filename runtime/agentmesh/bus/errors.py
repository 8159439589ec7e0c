"""What can go wrong between us and the broker."""


class BusError(Exception):
    pass


class BusUnavailable(BusError):
    """No answer came. A write may or may not have been stored."""


class StoreFull(BusUnavailable):
    """The disk or the mesh's quota is full. Like an outage, that can pass."""


class NotProvisioned(BusUnavailable):
    """The mesh's streams or its first revision are not there yet."""


class Conflict(BusError):
    """Someone else wrote first."""


class NotFound(BusError):
    pass


class Unreadable(BusError):
    """A message that is none of ours."""


class NewerFormat(Unreadable):
    """A later version of agentmesh wrote the message, and can read it."""
