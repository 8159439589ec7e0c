import pytest

from agentmesh.calls import CallFailed
from agentmesh.llm import template
from agentmesh.llm.template import compile_template, template_error

INPUT = {"name": "Ada", "items": ["b", "a"], "ok": True, "markup": "<é>", "many": list(range(3000))}


def render(text):
    return compile_template(text).render({"input": INPUT}).text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Answer as {"a": {"b": 1}}', 'Answer as {"a": {"b": 1}}'),
        ("{{ input.name | upper }} {{ input['ok'] }} {{ input.items }}", 'ADA true ["b","a"]'),
        ("{{ input.items | sort | join(', ') }}; {{ input.items[1:] | length + 1 }}", "a, b; 2"),
        ("{{ input.markup | tojson }} {{ input.name | truncate(3, end='') }}", '"<é>" Ada'),
        ("{% for x in input.items %}{{ loop.index }}/{{ loop.length }}{{ x }} {% endfor %}", "1/2b 2/2a "),
        ("{% if input.no.such %}yes{% else %}{{ input.no | default('none') }}{% endif %}", "none"),
        ("{% raw %}{{ literal }}{% endraw %}", "{{ literal }}"),
    ],
)
def test_a_prompt_prints_data(text, expected):
    assert template_error(text) is None
    assert render(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one\n{{ input.name ", "line 2"),
        ("{{ ticket }}", "no variable 'ticket'; choose from input, context, session"),
        ("{{ input.items() }}", "cannot call functions"),
        ("{{ input | center(1000000000) }}", "no filter 'center'"),
        ("{% if input is shiny %}{% endif %}", "no test 'shiny'"),
        ("{{ 9 ** 9 ** 9 }}", "Pow is not supported"),
        ("{% set x = input %}", "not supported"),
        ("{% include 'other' %}", "not supported"),
        ("{% for x in input recursive %}{% endfor %}", "not supported"),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "nested too deeply"),
        ("{% for x in input %}" * 30 + "{% endfor %}" * 30, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_prompt_is_refused_before_it_runs(text, message):
    assert message in template_error(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ input.nmae }}", "there is no 'nmae'"),
        ("{{ input.nmae | upper }}", "there is no 'nmae'"),
        ("{{ input.__class__ }}", "there is no '__class__'"),
        ("{{ input.name.format }}", "there is no 'format'"),
        ("{% for x in input.items %}{{ loop._iterator }}{% endfor %}", "unsafe"),
        ("{{ 'x' * 10000000000 }}", "numbers only"),
        ("{{ input.ok | length }}", "no len"),
        ("{% for x in input.many %}{{ input }}{% endfor %}", "grew past"),
        ("{{ input.many | join(input | tojson) }}", "grew past"),
        ("{{ input" + " | tojson" * 60 + " }}", "grew past"),
    ],
    ids=lambda value: value[:30],
)
def test_a_prompt_that_cannot_be_filled_in_fails_its_step(text, message):
    with pytest.raises(CallFailed, match=f"prompt: .*{message}"):
        render(text)


def test_loops_that_print_nothing_are_bounded_too(monkeypatch):
    monkeypatch.setattr(template, "MAX_RENDER_CPU_SECONDS", 0.05)
    with pytest.raises(CallFailed, match="took more than"):
        render("{% for x in input.many %}" * 4 + "{% endfor %}" * 4)
