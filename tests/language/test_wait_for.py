import pytest

from agentmesh.routing.wait_for import WaitForError, parse_wait_for


@pytest.mark.parametrize(
    ("spec", "enough", "too_little"),
    [
        ("a", "a", "b"),
        ("a AND b", "a b", "a"),
        ("a or b", "b", ""),
        ("a And (b OR c)", "a c", "b c"),
        ("a AND b OR (c)", "c", "a"),
        ("a AND b?", "a", "b"),
        ("(a AND b?) OR (a? AND b)", "b", ""),
        ("aa-1 AND order_2 AND android", "aa-1 order_2 android", "aa order_2 android"),
        (["a", "b OR c", "d?"], "a c", "c d"),
    ],
)
def test_holds(spec, enough, too_little):
    for gate in (parse_wait_for(spec), parse_wait_for(parse_wait_for(spec).text)):
        assert gate.holds(enough.split())
        assert not gate.holds(too_little.split())


def test_terms_are_listed_once_in_the_order_written():
    gate = parse_wait_for("b AND (a? OR c) AND b")
    assert (gate.terms, gate.optional) == (("b", "a", "c"), {"a"})


@pytest.mark.parametrize(
    ("spec", "column"),
    [
        *[("", 1), ([], 1), ("a AND", 6), ("a b", 3), ("a, b", 2), ("a && b", 3), ("(a OR b", 8), ("(a OR b)?", 9)],
        *[("a??", 3), ("or", 1), ("NOT a", 5), ("(" * 9000, 34)],
    ],
    ids=lambda value: str(value)[:20],
)
def test_is_refused_with_a_column(spec, column):
    with pytest.raises(WaitForError) as refusal:
        parse_wait_for(spec)
    assert refusal.value.column == column
