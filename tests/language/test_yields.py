import subprocess
import sys

import jsonschema
import pytest

from agentmesh.routing.conditions import compile_condition
from agentmesh.routing.yields import Contract

TREE = {"type": "array", "items": {"anyOf": [{"$ref": "#"}, {"$ref": "#/$defs/leaf"}]}, "$defs": {"leaf": {"const": 1}}}


def matches(text, declared, output, values=None):
    contract = Contract(declared)
    return compile_condition(text).evaluate(contract.scope(output, contract.read(output), values or {})).matched


@pytest.mark.parametrize(
    ("declared", "output", "handed_on"),
    [
        ({}, {"a": 1, "upstream_yields": {}, "upstream_results": {}, "$handoff": {}}, {"a": 1}),
        ({"a": "number"}, {"a": 1, "b": 2}, {"a": 1}),
        ({"a": "number", "b": "string"}, {"yields": {"a": 1}, "response": {"a": 2, "b": "x"}}, {"a": 1, "b": "x"}),
        ({"a": "number"}, {"a": 1, "yields": {"a": 2}}, {"a": 1}),
        ({"lead": "object"}, {"score": 1, "upstream_failed": []}, {"lead": {"score": 1}}),
        ({"lead": {"type": "object"}}, {"yields": {"score": 1}}, {"lead": {"score": 1}}),
        ({"lead": "object"}, {"response": {"lead": {"score": 1}}}, {"lead": {"score": 1}}),
    ],
)
def test_what_is_handed_on(declared, output, handed_on):
    reading = Contract(declared).read(output)
    assert (reading.yields, reading.problems) == (handed_on, ())


@pytest.mark.parametrize("declared", [{}, {"b": "array", "a": "integer"}])
def test_an_output_that_needs_no_change_is_not_copied(declared):
    output = {"a": 1, "b": []}
    assert Contract(declared).read(output).yields is output


@pytest.mark.parametrize("declaration", ["integer", {"type": "integer"}])
def test_a_whole_float_becomes_an_integer(declaration):
    assert repr(Contract({"n": declaration}).read({"n": 7.0}).yields) == "{'n': 7}"


@pytest.mark.parametrize(
    ("declaration", "output", "problem"),
    [
        ("number", {}, "is missing"),
        ("object", {}, "is missing"),
        ("number", {"x": True}, "should be a number, but is true"),
        ("number", {"x": "7"}, 'but is "7"'),
        ("number", {"x": float("inf")}, "should be a number"),
        ("integer", {"x": 7.5}, "should be an integer"),
        ("boolean", {"x": "false"}, "should be a boolean"),
        ("object", {"x": None, "score": 1}, "but is null"),
        ({"items": {"enum": ["a"]}}, {"x": ["a", "b"]}, "at $[1]"),
        ({"$ref": "#"}, {"x": 1}, "cannot be checked"),
    ],
)
def test_a_missing_or_mistyped_yield_is_left_out_and_recorded(declaration, output, problem):
    reading = Contract({"x": declaration}).read(output)
    assert reading.yields == {}
    assert problem in reading.problems[0]


def test_a_remote_reference_is_never_followed(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    assert Contract({"x": {"$ref": (tmp_path / "any.json").as_uri()}}).read({"x": 1}).yields == {}


def test_handoffs_are_untouched():
    assert Contract({}).read({"$handoff": {"b": {"upstream_x": 1}}}).handoffs == {"b": {"upstream_x": 1}}
    assert "$handoff" in Contract({}).read({"$handoff": [1]}).problems[0]


def test_conditions_see_the_output_over_the_context():
    output, values = {"a": 1, "response": {"b": 2}}, {"a": 9, "b": 9, "c": 3, "calling_agent_response": {"a": 9}}
    assert matches("a == 1 and b == 2 and c == 3 and calling_agent_response.a == 1", {}, output, values)
    assert matches("lead.score == 1 and calling_agent_response.score == 1", {"lead": "object"}, {"score": 1})


@pytest.mark.parametrize("output", [{}, {"ok": 1}, {"yields": {"ok": 1}}])
@pytest.mark.parametrize("text", ["ok", "calling_agent_response.ok"])
def test_nothing_stands_in_for_a_declared_yield(text, output):
    assert not matches(text, {"ok": "boolean"}, output, {"ok": True})


def test_the_schema_keeps_each_yields_own_references():
    validator = jsonschema.Draft202012Validator(Contract({"a/b c": TREE, "n": "number"}).schema)
    assert validator.is_valid({"a/b c": [1, [1]], "n": 1})
    assert not validator.is_valid({"a/b c": [[2]], "n": 1})
    assert not validator.is_valid({"a/b c": []})


def test_plain_types_need_no_jsonschema():
    program = "import sys, agentmesh.routing.yields as y; y.Contract({'a': 'string'}).schema; print(*sys.modules)"
    assert "jsonschema" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
