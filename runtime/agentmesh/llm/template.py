"""Prompts are Jinja templates, cut down to printing, `if` and `for` over JSON data.

Jinja's sandbox keeps a template away from Python, but not from `'x' * 10**10`. So the syntax is an allow-list in
which only loops and filters can multiply work, and both of those answer to a budget.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import ChainableUndefined, TemplateError, TemplateSyntaxError, Undefined, meta, nodes, pass_context
from jinja2.filters import FILTERS
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment

from agentmesh.calls import CallFailed
from agentmesh.llm.text import as_text, contributors_once, json_line

MAX_PROMPT_CHARS = 4_000_000
MAX_RENDER_CPU_SECONDS = 1.0
VARIABLES = ("input", "context", "session")

_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.CondExpr, nodes.Filter, nodes.Test, nodes.Keyword),
    *(nodes.Name, nodes.Const, nodes.List, nodes.Tuple, nodes.Getattr, nodes.Getitem, nodes.Slice),
    *(nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg, nodes.Add, nodes.Sub, nodes.Mul),
    nodes.Div,
)
_JINJA_FILTERS = "capitalize default first items last length lower sort title trim truncate upper".split()  # noqa: SIM905
_FILTER_NAMES = sorted([*_JINJA_FILTERS, "join", "tojson"])
_TEST_NAMES = ("boolean", "defined", "mapping", "none", "number", "sequence", "string", "undefined")
_BUDGET = "the budget"  # Not an identifier, so no template can name it.


@dataclass
class _Budget:
    """One rendering's allowance, and the identities of the values that it has printed."""

    ends: float = field(default_factory=lambda: time.thread_time() + MAX_RENDER_CPU_SECONDS)
    shown: set[int] = field(default_factory=set)

    def check(self, chars: int = 0) -> None:
        if chars > MAX_PROMPT_CHARS:
            raise TemplateError(f"it grew past {MAX_PROMPT_CHARS:,} characters; print less of the input")
        if time.thread_time() > self.ends:
            raise TemplateError(f"it took more than {MAX_RENDER_CPU_SECONDS:g} s; loop over less of the input")

    def show(self, value: Any, write: Callable[[Any], str] = as_text) -> str:
        if isinstance(value, Undefined):
            value._fail_with_undefined_error()
        if isinstance(value, str | list | dict):  # Equal numbers share an identity.
            self.shown.add(id(value))
        return write(contributors_once(value))

    def join(self, pieces: Iterable[str], separator: str = "") -> str:
        kept, chars = [], 0
        for piece in pieces:
            chars += len(piece) + len(separator)
            self.check(chars)
            kept.append(piece)
        return separator.join(kept)


class _Missing(ChainableUndefined):
    """False in an `if`, empty in a `for`, and an error where it would be printed."""

    def __str__(self) -> NoReturn:
        self._fail_with_undefined_error()


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset("+-*")

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if not isinstance(left, int | float) or not isinstance(right, int | float):
            raise TemplateError(f"{operator} works on numbers only")
        context[_BUDGET].check()
        return super().call_binop(context, operator, left, right)

    def getitem(self, obj: Any, argument: Any) -> Any:
        """Data has keys and no methods, so `input.items` and `context.values` mean what they say."""
        try:
            return obj[argument]
        except TypeError, LookupError:
            return self.undefined(obj=obj, name=argument, hint=f"there is no {argument!r}; give it a `| default('')`")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return super().getattr(obj, attribute) if isinstance(obj, LoopContext) else self.getitem(obj, attribute)


def _metered(name: str) -> Callable[..., Any]:
    @pass_context
    def run(context: Context, /, *args: Any, **kwargs: Any) -> Any:
        context[_BUDGET].check()
        return context.call(FILTERS[name], *args, **kwargs)

    return run


@pass_context
def _print(context: Context, value: Any) -> Any:
    return context[_BUDGET].show(value)


@pass_context
def _tojson(context: Context, value: Any) -> Any:
    budget = context[_BUDGET]
    return budget.join([budget.show(value, json_line)])


@pass_context
def _join(context: Context, values: Iterable[Any], separator: str = "") -> Any:
    budget = context[_BUDGET]
    budget.shown.add(id(values))
    return budget.join(map(budget.show, values), separator)


@pass_context
def _each(context: Context, values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        context[_BUDGET].check()
        yield value


_SANDBOX = _Sandbox(undefined=_Missing, finalize=_print, optimized=False, trim_blocks=True, lstrip_blocks=True)
_SANDBOX.globals.clear()
_SANDBOX.filters = {name: _metered(name) for name in _JINJA_FILTERS} | {"join": _join, "tojson": _tojson, "each": _each}


@dataclass(frozen=True)
class Rendered:
    text: str
    shown: set[int]
    """The `id` of each value that the text holds in full."""


class Template:
    """A checked prompt. `names` are the variables that it reads."""

    def __init__(self, text: str) -> None:
        tree = _SANDBOX.parse(text)
        for node in tree.find_all(nodes.Node):
            _check(node)
        self.names = frozenset(meta.find_undeclared_variables(tree))
        if unknown := self.names.difference(VARIABLES):
            raise TemplateError(f"no variable {min(unknown)!r}; choose from {', '.join(VARIABLES)}")
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "each", [], [], None, None, lineno=loop.lineno, environment=_SANDBOX)
        self._compiled = _SANDBOX.from_string(tree)

    def render(self, variables: Mapping[str, Any]) -> Rendered:
        budget = _Budget()
        try:
            return Rendered(budget.join(self._compiled.generate({**variables, _BUDGET: budget})), budget.shown)
        except Exception as error:  # A filter may raise anything on data of the wrong type.
            raise CallFailed(f"prompt: {error}") from None


def _check(node: nodes.Node) -> None:
    if isinstance(node, nodes.Call):
        problem = "a prompt cannot call functions; use a filter, as in `input | items`"
    elif not isinstance(node, _SYNTAX) or (isinstance(node, nodes.For) and node.recursive):
        problem = f"{type(node).__name__} is not supported; a prompt can print values and use `if` and `for`"
    elif isinstance(node, nodes.Filter) and node.name not in _FILTER_NAMES:
        problem = f"no filter {node.name!r}; choose from {', '.join(_FILTER_NAMES)}"
    elif isinstance(node, nodes.Test) and node.name not in _TEST_NAMES:
        problem = f"no test {node.name!r}; choose from {', '.join(_TEST_NAMES)}"
    else:
        return
    raise TemplateSyntaxError(problem, node.lineno)


compile_template = lru_cache(maxsize=256)(Template)


def template_error(text: str) -> str | None:
    """Why a prompt cannot be used, if it cannot."""
    try:
        compile_template(text)
    except TemplateSyntaxError as error:
        return f"line {error.lineno}: {error.message}"
    except TemplateError as error:
        return str(error)
    except RecursionError, SyntaxError:  # Python's own limits, met by the parser or by the code that it makes.
        return "it is nested too deeply; flatten its expressions and loops"
    return None
