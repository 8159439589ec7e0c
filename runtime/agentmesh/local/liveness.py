"""What a liveness probe does for the broker on Kubernetes.

After one write has failed on a full disk, NATS refuses every write to that stream until it is restarted.
"""

import shutil
from pathlib import Path

from agentmesh.local.ports import http_status
from agentmesh.local.supervisor import Supervised
from agentmesh.service.admission import MIN_FREE_BYTES

_REFUSALS = 3


class Liveness:
    def __init__(self, broker: Supervised, data: Path) -> None:
        self._broker, self._data = broker, data
        self._healthy_pid: int | None = None
        """A broker that was never healthy is still recovering its streams, and is left to finish."""
        self._refusals = 0

    async def probe(self) -> None:
        assert self._broker.program.health
        pid = self._broker.pid
        status = await http_status(*self._broker.program.health)
        if status == 200:
            self._healthy_pid = pid
        self._refusals = self._refusals + 1 if status == 503 and pid == self._healthy_pid else 0
        if self._refusals >= _REFUSALS and shutil.disk_usage(self._data).free >= MIN_FREE_BYTES:
            self._broker.restart("is unhealthy, as it is after a full disk, and the disk has room")
