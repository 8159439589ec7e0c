"""Finds the source files that a handler needs, without running them."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path, PurePath

from agentmesh.spec.resources import module_key

# `kubectl apply` copies an object into an annotation, and those hold 256 KiB in all.
MAX_CODE_BYTES = 200_000


class Unshippable(Exception):
    """The code cannot go in a ConfigMap."""


def local_modules(module: str, folder: Path) -> dict[str, str]:
    """The module and all that it imports from `folder`, by ConfigMap key."""
    pending = list(_files(module.split("."), folder))
    if not any(module_key(path) in (f"{module}.py", f"{module}.__init__.py") for path in pending):
        raise Unshippable(f"there is no module {module} in {folder}")
    found: dict[str, str] = {}
    while pending:
        if module_key(path := pending.pop()) not in found:
            found[module_key(path)], tree = _read(folder, path)
            pending += [file for name in _imports(tree, path) for file in _files(name, folder)]
    if (size := len(json.dumps(found))) > MAX_CODE_BYTES:
        raise Unshippable(f"{module} and its imports take {size:,} bytes, and the limit is {MAX_CODE_BYTES:,}")
    return dict(sorted(found.items()))


def _read(folder: Path, path: PurePath) -> tuple[str, ast.Module]:
    try:
        source = (folder / path).read_text(encoding="utf-8-sig")
        return source, ast.parse(source, str(path))
    except (OSError, ValueError, SyntaxError) as error:
        raise Unshippable(f"{path} cannot be read as Python in UTF-8 ({error})") from None


def _files(name: list[str], folder: Path) -> Iterator[PurePath]:
    """Importing a.b also runs a."""
    for depth in range(1, len(name) + 1):
        stem = "/".join(name[:depth])
        yield from (PurePath(file) for file in (f"{stem}/__init__.py", f"{stem}.py") if (folder / file).is_file())


def _imports(tree: ast.Module, path: PurePath) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = [*path.parts[: -node.level], *(node.module.split(".") if node.module else [])]
            yield from ([*package, alias.name] for alias in node.names)
