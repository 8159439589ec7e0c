"""A mesh as a diagram. Nodes are numbered and labels escaped, so no name or condition is ever read as syntax."""

import re
from typing import Literal, NamedTuple

from agentmesh.routing.topology import Topology
from agentmesh.routing.values import shorten
from agentmesh.spec.agent import Agent
from agentmesh.spec.mesh import Mesh

_MERMAID_SHAPES = {"agent": "[{}]", "human": "([{}])", "gate": "{{{{{}}}}}", "router": "{{{}}}", "start": ">{}]"}
_MERMAID_ARROWS = {"solid": "-->", "bold": "==>", "dashed": "-.->"}
_DOT_SHAPES = {"agent": "box", "human": "ellipse", "gate": "hexagon", "router": "diamond", "start": "plaintext"}


class _Box(NamedTuple):
    role: str
    lines: list[str]


class _Arrow(NamedTuple):
    source: int
    target: int
    style: Literal["solid", "bold", "dashed"]
    label: str = ""


def as_mermaid(mesh: Mesh) -> str:
    boxes, arrows = _drawing(mesh)
    lines = [f"n{i}{_MERMAID_SHAPES[box.role].format(_mermaid_text(box.lines))}" for i, box in enumerate(boxes)]
    for arrow in arrows:
        label = f"|{_mermaid_text([arrow.label])}|" if arrow.label.strip() else ""
        lines.append(f"n{arrow.source} {_MERMAID_ARROWS[arrow.style]}{label} n{arrow.target}")
    return "\n  ".join(["flowchart LR", *lines])


def as_dot(mesh: Mesh) -> str:
    boxes, arrows = _drawing(mesh)
    lines = [f"n{i} [shape={_DOT_SHAPES[box.role]}, label={_dot_text(box.lines)}]" for i, box in enumerate(boxes)]
    lines += [f"n{a.source} -> n{a.target} [style={a.style}, label={_dot_text([a.label])}]" for a in arrows]
    return "\n  ".join(["digraph {", "rankdir=LR", *lines]) + "\n}"


def _drawing(mesh: Mesh) -> tuple[list[_Box], list[_Arrow]]:
    topology = Topology(mesh)
    number = {name: index for index, name in enumerate(mesh.agents)}
    boxes = [_box(name, agent, topology) for name, agent in mesh.agents.items()]
    arrows = []
    for name, agent in mesh.agents.items():
        for route in agent.can_call:
            style: Literal["solid", "bold"] = "bold" if route.call_immediately else "solid"
            arrows.append(_Arrow(number[name], number[route.agent], style, route.condition))
        arrows += [_Arrow(number[name], number[member], "dashed") for member in topology.rosters[name]]
    for label, target in _starts(mesh, topology):
        arrows.append(_Arrow(len(boxes), number[target], "dashed"))
        boxes.append(_Box("start", [label]))
    return boxes, arrows


def _box(name: str, agent: Agent, topology: Topology) -> _Box:
    gate = topology.gates.get(name)
    notes = [f"waits for {gate.text}" if gate else None, agent.agent_type, agent.narration and "with narration"]
    role = agent.agent_type or ("router" if agent.router else "gate" if gate else "agent")
    return _Box(role, [name, *filter(None, notes)])


def _starts(mesh: Mesh, topology: Topology) -> list[tuple[str, str]]:
    starts = [("request", topology.entry), ("escalation", mesh.manager.escalate_to)]
    for name, agent in mesh.agents.items():
        starts += [(f"topic {s.topic}{'…' if s.kind == 'prefix' else ''}", name) for s in agent.subscriptions]
    return [(label, target) for label, target in starts if target]


def _one_line(text: str) -> str:
    return shorten(" ".join("".join(c if c.isprintable() else " " for c in text).split()))


def _mermaid_text(lines: list[str]) -> str:
    escaped = (re.sub(r"[^\w .,'=!?()+/…-]", lambda found: f"#{ord(found[0])};", _one_line(line)) for line in lines)
    return f'"{"<br>".join(escaped)}"'


def _dot_text(lines: list[str]) -> str:
    escaped = (re.sub(r'["\\]', r"\\\g<0>", _one_line(line)).replace("&", "&amp;") for line in lines)
    return '"' + r"\n".join(escaped) + '"'
