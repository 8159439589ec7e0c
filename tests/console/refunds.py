"""The mesh of these tests. It has a branch, a loop, a gate and a person."""

import asyncio

MESH = """
name: refunds
description: Decides on refunds.
entry: intake
agents:
  intake:
    description: Reads the claim.
    can_call:
      - {agent: draft, condition: amount >= 100}
      - {agent: risk, condition: amount >= 100}
      - {agent: instant, condition: amount < 100}
  instant: {retries: 0}
  draft: {can_call: [{agent: critic}]}
  critic:
    can_call:
      - {agent: draft, condition: pass_number < 2}
      - {agent: reviewer, condition: pass_number >= 2}
  risk: {can_call: [{agent: reviewer}]}
  reviewer:
    description: Is this refund in order?
    agent_type: human
    wait_for: critic AND risk
    yields:
      approved: boolean
      amount: {type: integer, minimum: 0, description: In cents.}
      note: string
      channel: {type: string, enum: [card, voucher]}
      tags: array
    can_call: [{agent: pay, condition: approved}]
  pay: {}
  slow: {}
"""

failing = set()
"""`instant` fails in these sessions."""


async def echo(claim, context):
    return claim


async def draft(claim, context):
    return claim | {"pass_number": claim.get("pass_number", 0) + 1}


async def instant(claim, context):
    if context["session_id"] in failing:
        raise RuntimeError(claim.get("text", "the bank is closed"))
    return claim


async def slow(claim, context):
    await asyncio.sleep(100)


AGENTS = dict.fromkeys(["intake", "critic", "risk", "pay"], echo) | {"draft": draft, "instant": instant, "slow": slow}


def large_mesh(count):
    """Branches that split, join and loop back. Its agents are people, who need no process."""
    routes = {number: [n for n in (2 * number + 1, 2 * number + 2) if n < count - 1] for number in range(count)}
    for number in range(count // 2, count - 1):
        routes[number] = [number // 4] if number % 10 == 0 else [count - 1] if number % 3 == 0 else []
    agents = {
        f"a{number}": {
            "agent_type": "human",
            "yields": {"score": "number"},
            "can_call": [{"agent": f"a{target}", "condition": f"score > {target}"} for target in targets],
        }
        for number, targets in routes.items()
    }
    return {"name": "refunds", "entry": "a0", "agents": agents}
