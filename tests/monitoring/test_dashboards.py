"""What can be told of the dashboards without Prometheus or Grafana."""

import re
from itertools import product

import pytest

from tests.monitoring.chart import CHART, alert_rules, dashboards

each_dashboard = pytest.mark.parametrize("board", dashboards().values(), ids=dashboards())


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")
def test_the_files_are_what_the_generator_writes():
    import monitoring  # here, since the SDK warns as it is imported

    written = {path: path.read_text(encoding="utf-8") for path in monitoring.FOLDER.iterdir()}
    is_current = written == monitoring.files()
    assert is_current, "run `python -m monitoring`"


@each_dashboard
def test_panels_fill_the_grid_without_gap_or_overlap(board):
    boxes = [panel["gridPos"] for panel in board["panels"]]
    cells = [(b["x"] + x, b["y"] + y) for b in boxes for x, y in product(range(b["w"]), range(b["h"]))]
    assert sorted(cells) == list(product(range(24), range(len(cells) // 24)))


@each_dashboard
def test_ids_are_unique_and_every_query_uses_the_chosen_data_source(board):
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    assert board["templating"]["list"][0]["name"] == "datasource"
    for panel in (panel for panel in board["panels"] if panel["type"] != "row"):
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0
        assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}


def test_the_manual_lists_every_alert():
    manual = (CHART.parents[1] / "docs/monitoring.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `(AgentMesh\w+)` \| (\w+) \|", manual, re.MULTILINE)
    assert listed == [(rule["alert"], rule["labels"]["severity"]) for rule in alert_rules()]
