"""What the models expect at each place in a document, for the code that reads files and words errors."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from agentmesh.spec.fields import camel


@dataclass(frozen=True)
class Shape:
    types: frozenset[Any] = frozenset()
    """The Python types that fit. Empty where anything does."""
    fields: dict[str, Shape] = field(default_factory=dict)
    """A model's fields, by their names in a mesh file."""
    item: Shape | None = None
    """A list's items, or a mapping's values."""

    def field_name(self, key: str | int) -> str | None:
        """The field that a key names, in either spelling."""
        return self._spellings.get(key)

    def at(self, key: str | int) -> Shape:
        name = self.field_name(key)
        return self.fields[name] if name else self.item or ANYTHING

    @cached_property
    def _spellings(self) -> dict[str | int, str]:
        return {spelling: name for name in self.fields for spelling in (name, camel(name))}


ANYTHING = Shape()


@cache
def shape_of(model: type[BaseModel]) -> Shape:
    return Shape(frozenset({model}), {name: _shape(info.annotation) for name, info in model.model_fields.items()})


def _shape(annotation: Any) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _shape(arguments[0])
    if origin in (Union, UnionType):
        return _either([_shape(argument) for argument in arguments if argument is not NoneType])
    if origin in (list, dict):
        return Shape(frozenset({origin}), item=_shape(arguments[-1]))
    if origin is Literal:
        return Shape(frozenset(map(type, arguments)))
    if annotation is Any:
        return ANYTHING
    return shape_of(annotation) if issubclass(annotation, BaseModel) else Shape(frozenset({annotation}))


def _either(shapes: list[Shape]) -> Shape:
    if len(shapes) == 1:
        return shapes[0]
    item = next((shape.item for shape in shapes if shape.item), None)
    return Shape(frozenset().union(*(shape.types for shape in shapes)), item=item)
