"""The source of the chart's Grafana dashboards. `python -m monitoring` writes them."""

from pathlib import Path

from monitoring import platform_health, routing_health

FOLDER = Path(__file__).parent.parent / "charts/agentmesh/dashboards"


def files() -> dict[Path, str]:
    return {FOLDER / f"{module.UID}.json": module.build() for module in (routing_health, platform_health)}
