"""Each finding on the smallest mesh that has it, and sound meshes that come close to one."""

import re
from itertools import product
from pathlib import Path
from random import Random

import pytest

from agentmesh.routing.check import check
from agentmesh.routing.check.cases import can_match
from agentmesh.routing.conditions import compile_condition
from agentmesh.spec.mesh import Mesh

ROOT = Path(__file__).parents[2]
HUMAN = {"agent_type": "human"}
DESCRIBED = {"description": "Helps."}
LEARNING = {"routing": {"mode": "learning"}}


def to(*always, **conditions):
    routes = [(name, "") for name in always] + list(conditions.items())
    return {"can_call": [{"agent": name, "condition": condition} for name, condition in routes]}


def mesh(entry=None, manager=None, **agents):
    """Targets that are not given are plain agents."""
    targets = {route["agent"]: {} for agent in agents.values() for route in agent.get("can_call", ())}
    return {"name": "m", "entry": entry, "manager": manager or {}, "agents": {**agents, **targets, **agents}}


def reading(condition, **yields):
    return mesh(s={**to(t=condition), "yields": yields or {"urgency": "integer", "category": "string"}})


def fork(left, right, gate="a AND b", **more):
    return mesh(**{"s": to(a=left, b=right), "a": to("j"), "b": to("j"), "j": {"wait_for": gate}, **more})


def roster(*members, **agents):
    return mesh(**{"r": {"router": {"agents": list(members)}}, "a": DESCRIBED, **agents})


ERRORS = [
    ("unknown-agent", 'did you mean "writer"', {"name": "m", "agents": {"s": to("wirter"), "writer": {}}}),
    ("unknown-agent", "entry: no agent", mesh("x", s={})),
    ("unknown-agent", "manager.escalate_to", mesh(manager={"escalate_to": "x"}, s={})),
    ("unknown-agent", "j.wait_for", fork("", "", "a AND x")),
    ("unknown-agent", "router.agents[1]", roster("a", "x")),
    ("unknown-model", "choose from default", mesh(s={"model": "large"})),
    ("name-mismatch", "differs", mesh(s={"name": "t"})),
    ("reserved-name", "keyword", mesh(Or={})),
    ("reserved-name", "$handoff", mesh(s={"yields": {"$handoff": "object"}})),
    ("two-kinds", "`url` and `image`", mesh(s={"url": "http://a/", "image": "i"})),
    ("two-kinds", "`image` and `prompt`", mesh(s={"prompt": "p", "image": "i"})),
    ("two-kinds", "`handler` and `command`", mesh(s={"handler": "a:b", "image": "i", "command": ["c"]})),
    ("two-kinds", "instruction", roster(r={"router": {"agents": ["a", "b"]}, "prompt": "p"}, b=DESCRIBED)),
    ("misplaced-setting", "yields", roster(r={"router": {"agents": ["a", "b"]}, "yields": {"x": {}}}, b=DESCRIBED)),
    ("misplaced-setting", "no gate", mesh(s={"wait_for_timeout": 5})),
    ("misplaced-setting", "narration", mesh(s={**HUMAN, "narration": "Go on."})),
    ("bad-schema", "$.type", mesh(s={"yields": {"x": {"type": "text"}}})),
    ("bad-schema", "regex", mesh(s={"yields": {"x": {"pattern": "("}}})),
    ("bad-schema", "nothing is fetched", mesh(s={"yields": {"x": {"items": {"$ref": "other.json"}}}})),
    ("bad-schema", "score", mesh(s={"yields": {"x": {"score": "number"}}})),
    ("bad-template", "line 1", mesh(s={"prompt": "{{ input"})),
    ("bad-condition", "column 9", reading("urgency = 7")),
    ("wrong-type", 'urgency (a number) with "7"', reading("urgency >= '7'")),
    ("wrong-type", "category (a string)", reading("calling_agent_response.category not in [1, 2]")),
    ("wrong-type", "arithmetic on category", reading("category + 1 > 2")),
    ("wrong-type", "neither true nor false", reading("category == 'a' or 'b'")),
    ("wrong-type", "has no field", reading("urgency.level > 1")),
    ("wrong-type", "x.n (a number)", reading("x.n == 'a'", x={"properties": {"n": {"type": "number"}}})),
    ("bad-gate", "column 6", fork("", "", "a AND")),
    ("bad-gate", "column 1", fork("", "", [])),
    ("gate-no-route", "s can never arrive", fork("", "", "a AND b AND s?")),
    ("gate-deadlock", "waits for r,", mesh(s=to("w"), w={**to("r"), "wait_for": "s AND r"}, r=to(w="redo"))),
    ("gate-deadlock", "waits for j,", mesh(s=to("j"), j={**to("k", j="x"), "wait_for": "j"}, k={"wait_for": "j"})),
    ("gated-start", "runs cannot begin", mesh("j", s=to("j"), j={**to(s="x"), "wait_for": "s"})),
    ("gated-start", "events", fork("", "", j={"wait_for": "a", "subscriptions": [{"topic": "t"}]})),
    ("gated-start", "escalations", fork("", "", manager={"escalate_to": "j"})),
    ("gated-start", "a router", roster("a", "j", a={**DESCRIBED, **to("j")}, j={**DESCRIBED, "wait_for": "a"})),
    ("guarded-start", "events", mesh(h={**HUMAN, **to("pay")}, pay={"subscriptions": [{"topic": "t"}]})),
    ("guarded-start", "escalations", mesh(manager={"escalate_to": "pay"}, h={**HUMAN, **to("pay")})),
    ("guarded-start", "a router", roster("h", "a", h={**HUMAN, **DESCRIBED, **to("a")})),
    ("bad-roster", "twice", roster("a", "a")),
    ("bad-roster", "is a router", roster("a", "r", entry="r")),
    ("bad-roster", "not described", roster("a", "b", b={"description": " "})),
]
WARNINGS = [
    ("misspelt-yield", 'did you mean "urgency"', reading("urgncy > 1")),
    ("misspelt-yield", "subtraction", reading("risk-level > 1", **{"risk-level": "number"})),
    ("undeclared-name", "put it in quotes", reading("category == billing")),
    ("never-true", "never true", reading("urgency > 5 and urgency < 6")),
    ("never-true", "never true", reading("x == 'biling'", x={"enum": ["billing", "tech"]})),
    ("unused-setting", "token", mesh(s={"token": {"env": "T"}})),
    ("no-action", "action", mesh(manager={"escalate_to": "s"}, s={"yields": {"verdict": "string"}})),
    ("gate-exclusive", "needs a, b", fork("n >= 7", "calling_agent_response.n < 7")),
    ("gate-exclusive", "conditions of s", fork("c == 'x'", "c not in ['x', 'y']")),
    ("gate-exclusive", "needs a, d", fork("ok", "not ok", "a AND d", b=to("d"), d=to("j"))),
    ("gate-exclusive", "a, b, c", fork("", "", "a AND (b OR c)", s=to(a="n < 1", b="n == 1", c="n > 1"), c=to("j"))),
    ("gate-never-opens", "no one run", mesh(a=to("j"), b=to("j"), j={"wait_for": "a AND b"})),
    ("gate-opens-early", "b can arrive", fork("", "", b=to("j", b="score < 8"))),
    ("bypasses-human", "s.can_call[0]", mesh(s=to("pay", h="risky"), h={**HUMAN, **to(pay="ok")})),
    ("bypasses-human", "without b", fork("", "", "a AND b?", b={**HUMAN, **to("j")})),
    ("endless-loop", "through w, r", mesh(s=to("w"), w=to("r"), r=to("w", out="done"))),
    ("endless-loop", "max_steps", mesh("w", w=to(a="n < 5", b="n >= 5"), a=to("w"), b=to(w="true"))),
    ("unreachable", "from s to lost", mesh(s=to("t"), lost={})),
    ("may-be-skipped", "pinned", mesh(manager=LEARNING, s=to("audit", t="n > 1"))),
]
SOUND = [
    mesh(s={"image": "i", "command": ["c"], "name": "s"}),
    mesh(s={"image": "i", "handler": "a:b", "prompt": "Answer {{ input.text }} as {a: 1}."}),
    mesh(s={"yields": {"x": {"$ref": "#/$defs/x", "$defs": {"x": {"type": "string", "x-note": 1}}}}}),
    mesh(a={}, b={}),
    mesh(s={**to("t"), "narration": "Send leavers to retention."}, retention={}),
    mesh(manager={"escalate_to": "boss"}, s=to("t"), boss=HUMAN, audit={"subscriptions": [{"topic": "t"}]}),
    mesh(s=to(h="risk == 'high'"), h={**HUMAN, "yields": {"note": "string"}, **to(pay="approval == 'approved'")}),
    mesh(s=to("w"), w=to("h"), h={**HUMAN, **to(w="not ok", pay="ok")}),
    mesh(s=to("w"), w={**to("r"), "wait_for": "s OR r"}, r=to(w="score < 8")),
    mesh(manager=LEARNING, s=to("t")),
    mesh(manager=LEARNING, s={"can_call": [{"agent": "t", "pinned": True}, {"agent": "h"}]}, h=HUMAN),
    reading("false"),
    reading("calling_agent_response.extra > 1 and category != null"),
    reading("x > 5 and x < 6", x="number"),
    roster("a", "b", b=DESCRIBED),
    fork("", "", manager=LEARNING),
    fork("", "", b={**HUMAN, **to("j")}),
    fork("", "", b=to(j="score >= 8", b="score < 8")),
    fork("n >= 7", "n <= 7"),
    fork("n > limit", "n < 3"),
    fork("n >= 7", "n < 7", "a OR b"),
    fork("n >= 7", "n < 7", "a? AND b?"),
    fork("", "", entry="s", j={"wait_for": "a AND b", **to(s="again")}),
]


@pytest.mark.parametrize(
    ("severity", "code", "words", "data"),
    [("error", *case) for case in ERRORS] + [("warning", *case) for case in WARNINGS],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_is_reported_once(severity, code, words, data):
    found = check(Mesh.model_validate(data))
    assert [(problem.severity, problem.code) for problem in found] == [(severity, code)]
    assert words in str(found[0])


@pytest.mark.parametrize("data", SOUND)
def test_no_false_alarm(data):
    assert check(Mesh.model_validate(data)) == []


def test_the_manual_lists_every_code():
    sources = [*ROOT.glob("runtime/agentmesh/routing/check/*.py"), ROOT / "runtime/agentmesh/spec/validation.py"]
    codes = {code for path in sources for code in re.findall(r'(?:code=|"warning", )"([a-z-]+)"', path.read_text())}
    assert codes >= {case[0] for case in ERRORS + WARNINGS}
    assert codes <= set(re.findall("`([a-z-]+)`", (ROOT / "docs/check.md").read_text()))


def test_never_true_agrees_with_trying_every_value():
    random, grid = Random(1), [n / 2 for n in range(-1, 6)]
    for _ in range(300):
        atoms = [
            f"{random.choice('xy')} {random.choice(['<', '>=', '==', '!='])} {random.randrange(3)}" for _ in "abcd"
        ]
        condition = compile_condition("{} and not ({} and {}) and {}".format(*atoms))
        possible = any(condition.evaluate({"x": x, "y": y}).matched for x, y in product(grid, grid))
        assert can_match(condition, {}) == possible, condition.text


def test_random_meshes_get_findings_and_never_a_crash():
    random, names, codes = Random(2), "abcdef", set()
    for _ in range(600):
        conditions = ["", "", "n > 1", "n <= 1", "false", "n >", "x.y", "x"]
        routes = {name: random.sample(names, random.randint(0, 2)) for name in names}
        agents = {name: to(**{target: random.choice(conditions) for target in routes[name]}) for name in names}
        for name, agent in agents.items():
            senders = [sender + random.choice(["", "", "?"]) for sender in names if name in routes[sender]]
            gate = {"wait_for": random.choice([" AND ", " OR "]).join(senders)} if senders else {}
            router = {"router": {"agents": random.sample(names, 2)}}
            agent |= random.choice([{}, {}, {}, gate, gate, gate, HUMAN, {"narration": "Go."}, router])
        codes |= {p.code for p in check(Mesh.model_validate(mesh(random.choice([None, "a"]), LEARNING, **agents)))}
    assert codes >= {"gate-deadlock", "endless-loop", "bypasses-human", "may-be-skipped"}
