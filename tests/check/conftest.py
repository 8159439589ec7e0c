from textwrap import dedent

import pytest

from agentmesh.spec.load import load
from agentmesh.spec.problems import InvalidMesh


@pytest.fixture
def saved(tmp_path):
    def save(content, name="mesh.yaml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return tmp_path / name

    return save


@pytest.fixture
def problems(saved):
    """Every finding in a file, errors and warnings alike."""

    def find(content):
        try:
            return load(saved(content)).warnings
        except InvalidMesh as invalid:
            return invalid.problems

    return find
