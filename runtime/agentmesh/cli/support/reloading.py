"""Keeping a mesh that is up in step with its files."""

from pathlib import Path

from agentmesh.cli.support.hosting import Call, failure_of
from agentmesh.cli.support.loading import load_mesh
from agentmesh.cli.support.screen import Failure, err, show, text
from agentmesh.local.errors import CannotStart
from agentmesh.local.mesh import LocalMesh
from agentmesh.local.saves import Saves, agents_to_restart, try_handlers
from agentmesh.spec.load import LoadedMesh


def reload_on_save(file: Path, saves: Saves, mesh: LocalMesh, call: Call) -> None:
    """It returns only if the files cannot be watched, which is no reason to stop the mesh."""
    try:
        _reload_each(file, saves, mesh, call)
    except OSError as error:
        show(text(f"Saves are no longer reloaded: {error}", "yellow"), on=err)


def _reload_each(file: Path, saves: Saves, mesh: LocalMesh, call: Call) -> None:
    """What a broken save changed is still owed, and goes live with the next good one."""
    owed: set[Path] = set()
    for changed in saves:
        owed |= changed
        live = mesh.loaded
        try:
            restarted = _reload(load_mesh(file), owed, mesh, call)
        except (Failure, CannotStart) as error:
            failure = error if isinstance(error, Failure) else failure_of(error)
            title = "Not reloaded: the last good mesh is still up." if mesh.loaded is live else "Reloaded, but:"
            show(text(title, "bold red"), *map(text, failure.message.split("\n")), on=err)
        else:
            owed = set()
            names = ", ".join(sorted(path.name for path in changed))
            show(text(f"Reloaded {names}", "green") + text(f"; restarted {restarted}" if restarted else ""), on=err)
        saves.follow(mesh.loaded)


def _reload(loaded: LoadedMesh, changed: set[Path], mesh: LocalMesh, call: Call) -> str:
    restart, before = agents_to_restart(loaded, changed), mesh.loaded.mesh.agents
    afresh = [
        agent
        for name, agent in loaded.mesh.agents.items()
        if name in restart
        or name not in before
        or (agent.handler, agent.env) != (before[name].handler, before[name].env)
    ]
    try_handlers(afresh, loaded.folder)
    call(mesh.apply(loaded, restart))
    call(mesh.ready())
    return ", ".join(restart)
