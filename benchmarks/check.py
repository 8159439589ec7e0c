"""How long `agentmesh check` takes on meshes of 500 agents, from the start of the process to its end."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from agentmesh.spec.load import load
from agentmesh.spec.render import resources_for, to_yaml

AGENTS = 500
REPEATS = 3

Agents = dict[str, dict[str, Any]]


def diamonds() -> Agents:
    """A row of forks and joins, in which every tenth branch is a person."""
    agents: Agents = {}
    for n in range(0, AGENTS - 2, 3):
        agents[f"a{n}"] = _agent(n + 1, n + 2) | ({"wait_for": f"a{n - 2} AND a{n - 1}"} if n else {})
        agents[f"a{n + 1}"] = _agent(n + 3) | ({"agent_type": "human"} if n % 30 == 27 else {})
        agents[f"a{n + 2}"] = _agent(n + 3)
    return agents | {f"a{AGENTS - 2}": _agent(AGENTS - 1), f"a{AGENTS - 1}": _agent()}


def fan() -> Agents:
    middle = range(1, AGENTS - 1)
    join = {"wait_for": [f"a{n}" for n in middle]}
    return {"a0": _agent(*middle), **{f"a{n}": _agent(AGENTS - 1) for n in middle}, f"a{AGENTS - 1}": join}


def models() -> Agents:
    """A chain in which each agent has its own template and JSON Schema."""
    agents = {f"a{n}": _agent(*range(n + 1, min(n + 2, AGENTS))) for n in range(AGENTS)}
    for name, agent in agents.items():
        agent["prompt"] = f"You are {name}. Answer {{{{ input.text }}}}."
        agent["yields"]["tags"] = {"type": "array", "items": {"enum": [name, "other"]}}
    return agents


def _agent(*targets: int) -> dict[str, Any]:
    routes = [{"agent": f"a{n}", "condition": f"score >= {n % 9} and kind != 'spam'"} for n in targets]
    return {"yields": {"score": "number", "kind": "string"}, "can_call": routes}


def _seconds(path: Path) -> tuple[float, float]:
    began, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "agentmesh", "check", path], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - began, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with TemporaryDirectory() as folder:
        for shape in (diamonds, fan, models):
            file, resources = Path(folder, "mesh.yaml"), Path(folder, "resources.yaml")
            file.write_text(yaml.safe_dump({"agents": shape()}))
            resources.write_text(to_yaml(resources_for(load(file).mesh, Path(folder), None)))
            for path in (file, resources):
                elapsed, cpu = min(_seconds(path) for _ in range(REPEATS))
                print(f"{shape.__name__:9} {path.stem:10} {elapsed:.2f} s elapsed, {cpu:.2f} s of CPU")


if __name__ == "__main__":
    main()
