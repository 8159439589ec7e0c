"""Random meshes that the checker passes. Each is a graph without loops, to which ways back are then added."""

from dataclasses import dataclass
from random import Random

from agentmesh.routing.check import check
from agentmesh.spec.mesh import Mesh

ENTRY = "a"
MANAGER = "manager"


@dataclass
class Sketch:
    """A mesh, with what its maker knows about it. A route to `x` is taken when its sender yields a true `x`."""

    mesh: Mesh
    gates: dict
    """Each gate's expression: a name, a name and `?`, or a tuple of "AND" or "OR" and its operands."""
    ways_back: set
    """The (sender, target) of each route that closes a loop."""
    either_or: set
    """Agents that send work back or onward, never both, as a reviewer does."""


def random_sketch(seed):
    random = Random(f"mesh {seed}")
    while True:
        sketch = _draw(random)
        if all(problem.severity != "error" for problem in check(sketch.mesh)):
            return sketch


def _draw(random):
    names = list("abcdefghij"[: random.randint(3, 10)])
    senders = {
        name: random.sample(names[:i], min(i, random.choice((1, 1, 1, 2, 2, 3)))) for i, name in enumerate(names)
    }
    gates = {
        name: _expression(random, [s for s in its if random.random() < 0.85] or its)
        for name, its in senders.items()
        if its and random.random() < (0.85 if len(its) > 1 else 0.08)
    }
    agents = {name: {"description": name} for name in names}
    ways_back = _add_loops(random, senders, gates)
    for name, agent in agents.items():
        agent["can_call"] = [
            {"agent": target, "condition": target, "call_immediately": random.random() < 0.5}
            for target in names
            if name in senders[target]
        ]
        if name in gates:
            agent |= {"wait_for": _text(gates[name]), "wait_for_timeout": random.choice((None, None, 60))}
    _add_kinds(random, agents, gates)
    settings = _settings(random, agents)
    either_or = {sender for sender, _ in sorted(ways_back) if random.random() < 0.6}
    return Sketch(Mesh.model_validate({**settings, "agents": agents}), gates, ways_back, either_or)


def _expression(random, terms):
    if len(terms) == 1:
        return terms[0] + "?" * (random.random() < 0.2)
    cut = random.randrange(1, len(terms))
    return random.choice(("AND", "AND", "OR")), _expression(random, terms[:cut]), _expression(random, terms[cut:])


def _text(expression):
    if isinstance(expression, str):
        return expression
    operator, *operands = expression
    return "(" + f" {operator} ".join(map(_text, operands)) + ")"


def _add_loops(random, senders, gates):
    names, ways_back = list(senders), set()
    for _ in range(random.choice((0, 1, 1, 2, 3, 5))):
        target, sender = sorted(random.choices(names, k=2))
        if sender in senders[target]:
            continue
        senders[target].append(sender)
        ways_back.add((sender, target))
        if target in gates and sender != target:
            gate = gates[target]
            gates[target] = random.choice((gate, ("OR", gate, sender), ("AND", gate, f"{sender}?")))
    return ways_back


def _add_kinds(random, agents, gates):
    names = list(agents)
    for name in random.sample(names, random.choice((0, 0, 0, 1, 1, 2))):
        agents[name]["agent_type"] = "human"
    if random.random() < 0.15:
        agents[random.choice(names)]["narration"] = "Anything goes."
    if random.random() < 0.15:
        router = random.choice(names)
        agents |= {name: {"description": name} for name in ("x", "y")}
        others = [name for name in agents if name != router and name not in gates]
        agents[router]["router"] = {"agents": random.sample(others, 2), "max_handoffs": 2}


def _settings(random, agents):
    manager = {"routing": {"mode": random.choice(("static", "static", "learning"))}}
    if kind := random.choice((None, "program", "human")):
        agents[MANAGER] = {"agent_type": "human"} if kind == "human" else {}
        manager["escalate_to"] = MANAGER
    return {"name": "random", "entry": ENTRY, "manager": manager, "max_steps": random.choice((12, 50, 50, 50, 50))}
