"""Who may import what."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
RUNTIME = ROOT / "runtime/agentmesh"


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def importers(folder, *modules):
    prefixes = tuple(f"{module}." for module in modules)
    files = list(folder.rglob("*.py"))
    assert files
    return {path for path in files for name in imports_of(path) if f"{name}.".startswith(prefixes)}


def test_routing_has_no_clock_no_chance_and_no_io():
    shell = [f"agentmesh.{part}" for part in ("bus", "service", "sidecar", "gateway", "local", "cli")]
    assert not importers(
        RUNTIME / "routing", "time", "datetime", "random", "secrets", "asyncio", "os", "socket", *shell
    )


def test_only_the_bus_knows_nats():
    assert {path.relative_to(RUNTIME).parts[0] for path in importers(RUNTIME, "nats")} == {"bus"}


def test_the_runtime_does_without_kubernetes():
    assert not importers(RUNTIME, "kopf", "kubernetes", "agentmesh_operator")


OPTIONAL = {"openai", "jinja2", "jsonschema", "yaml", "rich", "a2a", "mcp", "opentelemetry", "httpx"}


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("agentmesh.sidecar.app", OPTIONAL),
        ("agentmesh.gateway.app", OPTIONAL),
        ("agentmesh.sdk.server", OPTIONAL | {"pydantic", "nats"}),
    ],
)
def test_a_process_loads_only_what_it_needs(module, unwanted):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded
    assert not unwanted.intersection(loaded)


@pytest.mark.parametrize("folder", ["operator", "runtime"])
def test_the_source_folders_are_no_packages(folder):
    """A package named `operator` would hide the standard library's, and Python would not start here."""
    assert not list((ROOT / folder).glob("*.py"))
