"""Seeded random input. The oracle is Python itself, on text that means the same in both languages."""

import re
from contextlib import suppress
from random import Random

import msgspec

from agentmesh.routing.conditions import ConditionError, compile_condition
from agentmesh.routing.wait_for import WaitForError, parse_wait_for

PIECES = [
    *re.split(" ", "a b a.b . 0 1.5 1e9 9e999 'x' \" ' \\ ( ) [ ] , + - * / % == != < >= in not and or && || AND OR ?"),
    *("true", "null", "_", "é", "²", "٣", "\0", "\n", "calling_agent_response"),
]
VALUES = [0, 1, -2.5, "", "x", True, None, [], [1, "x"], {}, {"b": 1}, 10**400, 1e308]


def number(random, depth):
    if depth == 0 or random.random() < 0.3:
        return random.choice(["x", "y", "0", "2", "3.5", "7", "absent" if random.random() < 0.2 else "1"])
    form = random.choice(["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} % {}", "({} + {})", "-{}", "+{}"])
    return form.format(number(random, depth - 1), number(random, depth - 1))


def predicate(random, depth):
    if depth == 0 or random.random() < 0.2:
        one, other = random.choices(["<", "<=", "==", "!=", ">", ">="], k=2)
        form = random.choice([f"N {one} N", f"N {one} N {other} N", "N in [N, N]", "N not in [N]", f"s {one} 'b'", "p"])
        return re.sub("N", lambda _: number(random, 2), form)
    form = random.choice(["{} and {}", "{} or {}", "not {}", "({} or {})", "not ({} and {})"])
    return form.format(predicate(random, depth - 1), predicate(random, depth - 1))


def gate(random, depth):
    if depth == 0 or random.random() < 0.2:
        return random.choice("abcde") + random.choice(["", "", "", "?"])
    form = random.choice(["{} AND {}", "{} or {}", "({} OR {})", "({} and {})"])
    return form.format(gate(random, depth - 1), gate(random, depth - 1))


def soup(random):
    return random.choice(["", " ", " "]).join(random.choices(PIECES, k=random.randint(1, 6)))


def test_conditions_agree_with_python():
    random, outcomes = Random(1), set()
    for _ in range(2500):
        text = predicate(random, 3)
        scope = {"x": random.randint(-3, 3), "y": 0.5, "s": random.choice("abc"), "p": random.random() < 0.5}
        try:
            expected = (eval(text, {}, scope), False)
        except NameError, ZeroDivisionError:
            expected = (False, True)
        spelt = text.replace(" and ", " && ").replace(" or ", "||") if random.random() < 0.5 else text
        verdict = compile_condition(spelt).evaluate(scope)
        assert (verdict.matched, bool(verdict.error)) == expected, (spelt, scope)
        outcomes.add(expected)
    assert len(outcomes) == 3


def test_gates_agree_with_python():
    random = Random(2)
    for _ in range(1500):
        text, arrived = gate(random, 4), set(random.sample("abcde", random.randint(0, 4)))
        expected = eval(re.sub(r"\w\?", "True", text.lower()), {}, {name: name in arrived for name in "abcde"})
        assert parse_wait_for(text).holds(arrived) == expected, (text, arrived)


def test_any_text_is_refused_or_gives_a_verdict_that_can_be_stored():
    random, evaluated = Random(3), 0
    for _ in range(20_000):
        text = soup(random)
        with suppress(WaitForError):
            assert parse_wait_for(text).terms
        with suppress(ConditionError):
            verdict = compile_condition(text).evaluate({"a": random.choice(VALUES), "b": random.choice(VALUES)})
            assert not (verdict.matched and verdict.error), text
            evaluated += bool(msgspec.json.encode(verdict))
    assert evaluated > 500
