"""The callers and the approver. They note only what a gateway has told them."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import suppress

import aiohttp

from benchmarks.faults.site import APPROVER_TOKEN, TOKEN

_PATIENCE = aiohttp.ClientTimeout(20)


class Callers:
    def __init__(self, site, random):
        self._site, self._random = site, random
        self._numbers = itertools.count()
        self.accepted = set()
        self.sent = defaultdict(list)
        """For each key, the numbers of its messages in the order that they were accepted."""
        self.surprises = []
        self.offered = set()
        self.confirmed = {}
        """For each run, who was told that their answer counted."""

    async def flow(self):
        """Half repeat their request under an idempotency key. The others wait for the end, and may never hear."""
        number, random = next(self._numbers), self._random
        body = {
            "input": {
                "number": number,
                "lap": 0,
                "laps": random.choice([1, 1, 1, 2, 3]),
                "reviewed": random.random() < 0.2,
            }
        }
        if random.random() < 0.5:
            answer = await self.insist("POST", "/v1/runs?wait=none", body | {"idempotency_key": str(number)})
        else:
            _, answer = await self.ask("POST", "/v1/runs?wait=end", body)
        if "run_id" in answer:
            self.accepted.add(answer["run_id"])

    async def message(self, key):
        """One caller at a time for each key, so that there is an order to keep."""
        number = next(self._numbers)
        body = {"payload": {"number": number}, "idempotency_key": str(number)}
        if self._random.random() < 0.8:
            runs = [(await self.insist("POST", "/v1/send?wait=none", body | {"agent": "ledger", "key": key}))["run_id"]]
        else:
            runs = (await self.insist("POST", "/v1/publish", body | {"topic": "entry.made", "route_key": key}))[
                "run_ids"
            ]
            assert len(runs) == 2, runs
        self.accepted.update(runs)
        self.sent[key].append(number)

    async def approve_all(self):
        """Two people answer each request at once, one yes and one no."""
        _, listed = await self.ask("GET", "/v1/approvals?limit=100", token=APPROVER_TOKEN)
        await asyncio.gather(
            *(
                self._answer(item, yes)
                for item in listed.get("items", ())
                for yes in self._random.sample([True, False], 2)
            )
        )

    async def ask(self, method, path, body=None, token=TOKEN):
        url, headers = self._random.choice(self._site.gateways) + path, {"Authorization": f"Bearer {token}"}
        with suppress(aiohttp.ClientError, TimeoutError):
            async with self._site.http.request(method, url, json=body, headers=headers, timeout=_PATIENCE) as answer:
                said = await answer.json()
                if answer.status not in (200, 409, 429, 503):
                    self.surprises.append(f"{path} answered {answer.status}: {said}")
                return answer.status, said
        return None, {}

    async def insist(self, method, path, body):
        for _ in range(1000):
            status, said = await self.ask(method, path, body)
            assert status != 409, (path, said)
            if status == 200:
                return said
            await asyncio.sleep(0.3)
        raise TimeoutError(f"{path} was never accepted")

    async def _answer(self, request, yes):
        by = f"{'yes' if yes else 'no'}-{next(self._numbers)}"
        self.offered.add((request["run_id"], by))
        status, _ = await self.ask(
            "POST", f"/v1/approvals/{request['id']}", {"yields": {"approved": yes}, "by": by}, APPROVER_TOKEN
        )
        if status == 200 and self.confirmed.setdefault(request["run_id"], by) != by:
            self.surprises.append(f"two answers to {request['id']} were confirmed")
