"""The SDKs are optional, and cost nothing until they are used."""

import socket
import subprocess
import sys

from tests.support.mesh import inline


def test_neither_the_gateway_nor_the_sidecar_imports_an_sdk_to_start():
    code = "import sys, agentmesh.gateway.app, agentmesh.sidecar.app; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "agentmesh.protocols.gateway" in imported
    assert not {"a2a", "mcp", "opentelemetry", "google.protobuf"} & set(imported)


def test_a_missing_extra_is_named(tmp_path, monkeypatch, caplog):
    for name in list(sys.modules):
        if name.startswith(("a2a.", "mcp.", "opentelemetry.", "agentmesh.protocols.a2a.", "agentmesh.protocols.mcp")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "agentmesh.protocols.tracing.tracer", raising=False)
    for name in ("a2a", "mcp", "opentelemetry"):
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    with (
        socket.create_server(("127.0.0.1", 0)) as remote,
        inline({"agents": {"remote": {"a2a": f"http://127.0.0.1:{remote.getsockname()[1]}"}}}, tmp_path, {}) as mesh,
    ):
        assert "install agentmesh[a2a]" in mesh.send("remote")["error"]
        for extra in ("a2a", "mcp"):
            answer = mesh.http.post(f"/{extra}")
            assert answer.status_code == 501
            assert f"install agentmesh[{extra}]" in answer.json()["error"]
    assert "install agentmesh[otel]" in caplog.text
