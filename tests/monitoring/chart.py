"""The chart's monitoring files."""

import json
import subprocess
from pathlib import Path

import yaml

CHART = Path(__file__).parents[2] / "charts/agentmesh"
RULES = CHART / "alerts/rules.yaml"
EVERYTHING = tuple(f"monitoring.{part}.enabled=true" for part in ("podMonitors", "alerts", "dashboards"))


def alert_rules():
    return [rule for group in yaml.safe_load(RULES.read_bytes())["groups"] for rule in group["rules"]]


def dashboards():
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(CHART.glob("dashboards/*.json"))}


def rendered(*settings):
    """The objects of a release in the namespace `system`, but for the CRDs."""
    values = [f"--set={setting}" for setting in ("crds.install=false", *settings)]
    command = ["helm", "template", "agentmesh", CHART, "--namespace=system", *values]
    return [each for each in yaml.safe_load_all(subprocess.check_output(command)) if each]


def of_kind(kind, objects):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}
