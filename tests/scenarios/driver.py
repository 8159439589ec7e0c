"""Plays a transcript. `python -m tests.scenarios.driver --rewrite` regenerates them all, for review in the diff.

In a transcript, lines after `|` are a mesh, lines after `>` are what happens to it, and the indented lines below each
are what the engine did. Everything else is prose. `a#3` is step 3, a delivery to the agent a.

    start [{context: ..., rates: {"source target": 0.2}}]      wait 60s      cancel      retry
    AGENT[#STEP] answers [{...}]      AGENT[#STEP] fails      restart and redeliver
"""

import sys
from itertools import groupby
from pathlib import Path

import yaml
from msgspec import json

from agentmesh.routing.state import State
from agentmesh.spec.mesh import Mesh
from agentmesh.spec.problems import InvalidMesh
from agentmesh.testing import LATER, Sandbox
from tests.scenarios.wording import describe, standing

TRANSCRIPTS = sorted(Path(__file__).parent.glob("*.txt"))


def play(transcript):
    player, lines = Player(), []
    for mark, group in groupby(transcript.splitlines(), key=lambda line: line[:1]):
        block = [] if mark == " " else list(group)
        if mark == "|":
            player.mesh = Mesh.model_validate({"name": "scenario", **yaml.safe_load("\n".join(b[1:] for b in block))})
        for line in block:
            lines += [line, *(f"    {said}" for said in player.obey(line[2:]))] if mark == ">" else [line]
    return "\n".join(lines) + "\n"


class Player:
    def obey(self, command):
        try:
            self.do(*command.split(maxsplit=2))
        except (ValueError, InvalidMesh) as error:
            return [f"refused: {str(error).partition(': <Run')[0]}"]
        said = [line for entry in self.run.log[self.seen :] for line in describe(entry, self.run.journal)]
        now = standing(self.run)
        said += [line for line in now if line not in self.standing]
        self.seen, self.standing = len(self.run.log), now
        return said or ["nothing follows"]

    def do(self, *words):
        match words:
            case ["start", *options]:
                self.start(**yaml.safe_load(" ".join(options) or "{}"))
            case ["wait", duration]:
                self.run.wait(duration)
            case ["cancel"]:
                self.run.cancel()
            case ["retry"]:
                self.run.retry()
            case ["restart", "and", "redeliver"]:
                journal = self.run.journal
                journal.state = json.decode(json.encode(journal.state), type=State)
                journal.append(journal.entries[-1].event)
            case [who, "answers", *output]:
                self.run.answer(output=yaml.safe_load("".join(output) or "{}"), **self.step(who))
            case [who, "fails"]:
                self.run.fail(error="it broke", **self.step(who))
            case _:
                raise SyntaxError(f"unknown command {words}")

    def start(self, context=None, rates=None):
        later = dict.fromkeys(self.mesh.agents, LATER)
        rates = {tuple(route.split()): ratio for route, ratio in (rates or {}).items()}
        self.run = Sandbox(self.mesh, later, narration=later, rates=rates).run(context=context)
        self.seen, self.standing = 0, []

    def step(self, who):
        agent, _, number = who.partition("#")
        ids = [step.id for step in self.run.journal.state.active.values() if step.agent == agent]
        return {"agent": agent, "index": ids.index(int(number)) if number else 0}


if __name__ == "__main__":
    if sys.argv[1:] != ["--rewrite"]:
        sys.exit(__doc__)
    for path in TRANSCRIPTS:
        path.write_text(play(path.read_text()))
