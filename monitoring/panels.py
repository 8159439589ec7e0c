"""The three kinds of panel that the dashboards are made of, and the frame round them."""

import json
from collections.abc import Iterable, Mapping
from itertools import count
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import common, dashboard, prometheus
from grafana_foundation_sdk.builders import stat as stat_panel
from grafana_foundation_sdk.builders import table as table_panel
from grafana_foundation_sdk.builders import timeseries as timeseries_panel
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from monitoring.scales import PLAIN, SHARE, Colors

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "agentmesh"

Panel = stat_panel.Panel | table_panel.Panel | timeseries_panel.Panel


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "short"
    colors: Colors = PLAIN


def stat(title: str, description: str, query: str, unit: str = "short", colors: Colors = PLAIN) -> Panel:
    return (
        stat_panel.Panel()
        .title(title)
        .description(description)
        .span(4)
        .height(4)
        .unit(unit)
        .no_value("-")
        .thresholds(_thresholds(colors))
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .with_target(_query(0, query).instant())
    )


def graph(title: str, description: str, queries: Mapping[str, str], unit: str, width: int = 8) -> Panel:
    """`queries` are by legend."""
    panel = (
        timeseries_panel.Panel()
        .title(title)
        .description(description)
        .span(width)
        .height(8)
        .unit(unit)
        .min(0)
        .no_value("None in this time range")
        .fill_opacity(10)
        .legend(common.VizLegendOptions().show_legend(True))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
        .targets([_query(n, query).range().legend_format(legend) for n, (legend, query) in enumerate(queries.items())])
    )
    return panel.max(1) if unit == SHARE else panel


def table(
    title: str,
    description: str,
    labels: list[str],
    columns: list[Column],
    width: int = 12,
    links: Mapping[str, str] | None = None,
) -> Panel:
    """One row for each set of labels, with the greatest of the first column on top. `links` are URLs by label."""
    # Grafana names the values of a table's query after its refId.
    titles = {label: label.capitalize() for label in labels}
    titles |= {f"Value #{ascii_uppercase[n]}": column.title for n, column in enumerate(columns)}
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: n for n, name in enumerate(titles)},
        "renameByName": titles,
    }
    panel = (
        table_panel.Panel()
        .title(title)
        .description(description)
        .span(width)
        .height(8)
        .no_value("-")
        .min_width(80)
        .targets([_query(n, c.query).instant().format(PromQueryFormat.TABLE) for n, c in enumerate(columns)])
        .with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=arrangement))
        .sort_by([common.TableSortByFieldState().display_name(columns[0].title).desc(True)])
    )
    for column in columns:
        panel.override_by_name(column.title, _properties(column))
    for label, url in (links or {}).items():
        panel.override_by_name(titles[label], [model.DynamicConfigValue("links", [{"title": "Open", "url": url}])])
    return panel


def label_variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def dashboard_json(
    uid: str, title: str, variables: Iterable[dashboard.QueryVariable], rows: Mapping[str, list[Panel]]
) -> str:
    others = dashboard.DashboardLink("agentmesh").type(model.DashboardLinkType.DASHBOARDS).tags([TAG]).keep_time(True)
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags([TAG])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others)
        .variables([dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"), *variables])
    )
    ids = count(1)
    for heading, panels in rows.items():
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)).datasource(DATASOURCE))
    plain = json.loads(JSONEncoder().encode(board.build()))
    return json.dumps(plain, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def _query(number: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ascii_uppercase[number]).datasource(DATASOURCE).expr(expression)


def _thresholds(colors: Colors) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(None, colors[0]), *(model.Threshold(value, color) for value, color in colors[1:])]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _properties(column: Column) -> list[model.DynamicConfigValue]:
    properties: dict[str, Any] = {"unit": column.unit}
    if column.colors != PLAIN:
        properties |= {"thresholds": _thresholds(column.colors).build(), "custom.cellOptions": {"type": "color-text"}}
    return [model.DynamicConfigValue(name, value) for name, value in properties.items()]
