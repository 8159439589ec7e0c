"""Reads the signature of what a user wrote."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations may be quoted, and may name what is imported for type checkers only."""
    with suppress(Exception):
        return inspect.signature(function, eval_str=True)
    return inspect.signature(function, annotation_format=Format.FORWARDREF)
