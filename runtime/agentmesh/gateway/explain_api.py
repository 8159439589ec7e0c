"""A run's explanation over HTTP."""

from agentmesh.routing.explain import Explanation, explain
from agentmesh.service.http import Endpoint, Guard
from agentmesh.service.runs import Runs


class ExplainApi:
    def __init__(self, runs: Runs) -> None:
        self._runs = runs

    def endpoints(self, guard: Guard) -> list[Endpoint]:
        return [Endpoint("GET", "/v1/runs/{run_id}/explain", self.explain_run, guard)]

    async def explain_run(self, run_id: str) -> Explanation:
        """A run's steps, its gates' rounds, its escalations, and why each other agent did not run."""
        records = [record for _, record in await self._runs.records(run_id)]
        plan = await self._runs.revisions.get(records[-1].state.origin.revision)
        return explain(plan, [entry for record in records for entry in record.entries], records[-1].state)
