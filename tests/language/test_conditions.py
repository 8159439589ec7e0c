import msgspec
import pytest

from agentmesh.routing.conditions import ConditionError, compile_condition

SCOPE = {
    "urgency": 7,
    "confidence": 0.85,
    "count": 0,
    "retries": 6,
    "category": "billing",
    "approved": True,
    "failed": False,
    "nothing": None,
    "word": "false",
    "note": "a && b || true",
    "tags": ["vip", "eu"],
    "ones": [1],
    "match": {"score": 0.9},
    "größe": 3,
    "calling_agent_response": {"confidence": 0.7},
}


def verdict(text, scope=SCOPE):
    return compile_condition(text).evaluate(scope)


@pytest.mark.parametrize(
    "text",
    [
        *("", " \n", "true", "True", "approved", "not failed", "not not approved"),
        *("urgency >= 7", "urgency <= 7", "urgency < 8", "urgency != 8", "urgency == 7.0", "count == 0"),
        *("confidence > 0.8", "0.5 <= confidence <= 0.9", "confidence > .5", "confidence < 1e0", "größe == 3"),
        *("category == 'billing'", 'category == "billing"', "category < 'c'", r"""'it\'s' == "it's" """),
        *("category == 'billing' and urgency >= 5", "failed or category == 'billing'", "approved and\n  count == 0"),
        *("approved && urgency > 0", "failed || approved", "approved or failed and failed", "not urgency < 7"),
        *("confidence * 100 > 80", "retries % 3 == 0", "1 + 2 * 3 == urgency", "(1 + 2) * 3 == 9", "7 / 2 == 3.5"),
        *("10 - 2 - 1 == urgency", "-urgency == -7", "+urgency == 7", "- -urgency == 7", "-7 % 3 == 2"),
        *("calling_agent_response.confidence >= 0.7", "match.score > 0.5"),
        *("nothing == null", "nothing == None", "category != null", "failed == false", "failed == False"),
        *("category in ['tech', 'billing',]", "category not in ['tech']", "category not in []", "nothing not in ['a']"),
        *("'vip' in tags", "'bill' in category", "'score' in match", "urgency in [count, 3 + 4]", "tags != []"),
        *("note == 'a && b || true'", "tags", "not count", "not nothing", "approved or absent", "ones != [true]"),
    ],
)
def test_matches(text):
    assert (verdict(text).matched, verdict(text).error) == (True, "")


@pytest.mark.parametrize(
    "text",
    [
        *(
            "false",
            "null",
            "failed",
            "not approved",
            "urgency < 7",
            "0.5 <= confidence <= 0.6",
            "category == 'Billing'",
        ),
        *("category not in ['technical', 'billing']", "failed and absent", "1 > 2 > absent", "nothing == 0"),
    ],
)
def test_is_plainly_false(text):
    assert (verdict(text).matched, verdict(text).error) == (False, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("absent > 1", "`absent` is missing"),
        ("absent == null", "`absent` is missing"),
        ("absent or approved", "`absent` is missing"),
        ("match.rank > 1", "`match.rank` is missing"),
        ("nothing.score > 1", "`nothing` is null"),
        ("category.upper == 1", "`category` is a string"),
        ("urgency / count > 1", "division by zero"),
        ("urgency % count == 1", "division by zero"),
        ("urgency == '7'", 'a number (7) with a string ("7")'),
        ("urgency != '7'", "cannot compare"),
        ("approved == 1", "cannot compare"),
        ("nothing < 1", "cannot compare"),
        ("urgency not in ['a', 'b']", "cannot look for"),
        ("approved in ones", "cannot look for"),
        ("1 in urgency", "cannot compare"),
        ("category * 9 == ''", "takes numbers"),
        ("approved + 1 == 2", "takes numbers"),
        ("1e308 * 10 > 1", "too large"),
        ("word", "neither true nor false"),
    ],
)
@pytest.mark.parametrize("form", ["{}", "not ({})"])
def test_an_error_makes_the_whole_condition_false(form, text, cause):
    result = verdict(form.format(text))
    assert not result.matched
    assert cause in result.error


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("urgency >=", 11, "belongs here"),
        ("urgency = 7", 9, "=="),
        ("len(tags) > 1", 4, "cannot call"),
        ("tags[0] == 'a'", 5, "cannot index"),
        ("a.b.c", 4, "one level"),
        ("match._x", 7, "starts with a letter"),
        ("match.__class__", 7, "starts with a letter"),
        ("_x", 1, "starts with a letter"),
        ("lambda: 1", 7, "join tests"),
        ("[t for t in tags]", 4, "commas"),
        ("2 ** 8", 3, "arithmetic operators"),
        ("a AND b", 3, "lower case"),
        ("a == TRUE", 6, "lower case"),
        ("!failed", 1, "`not`"),
        ("a is null", 3, "== null"),
        ("a == 'open", 6, "close the quotes"),
        ("a == \u2018b\u2019", 6, "straight quotes"),
        ("a in ('b', 'c')", 10, "square brackets"),
        ("(a", 3, "close the bracket"),
        (r"a == '\d'", 7, "backslash"),
        ("a > 1e999", 5, "below"),
        ("(" * 2000, 34, "flatten"),
        ("not " * 1000, 133, "flatten"),
        ("a" * 5000, 4097, "shorten"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_is_refused_with_a_column_and_a_way_forward(text, column, advice):
    with pytest.raises(ConditionError) as refusal:
        compile_condition(text)
    assert refusal.value.column == column
    assert advice in str(refusal.value)


def test_a_long_flat_condition_needs_no_depth():
    assert verdict("+".join(["1"] * 2000) + "==2000").matched


def test_names_are_those_that_an_agent_must_supply():
    assert compile_condition("a.b > 1 or calling_agent_response.c in [d, 'e']").names == {"a", "c", "d"}


def test_only_what_evaluation_reached_is_seen():
    assert verdict("match.score > 1 and urgency > 1").seen == {"match.score": 0.9}


@pytest.mark.parametrize(
    "value",
    ["x" * 10**6, [["x" * 999] * 99] * 99, {str(n) * 99: n for n in range(999)}, 10**5000, float("nan"), "\ud800"],
    ids=["text", "lists", "object", "number", "nan", "surrogate"],
)
def test_any_value_leaves_a_short_record(value):
    assert len(msgspec.json.encode(verdict("x * 2 > 1", {"x": value}))) < 800


def test_values_too_deep_to_compare_are_an_error():
    deep = []
    for _ in range(5000):
        deep = [deep]
    assert "too deeply" in verdict("a == a", {"a": deep}).error
