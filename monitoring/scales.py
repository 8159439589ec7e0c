"""Grafana's units, and the values at which a figure changes color."""

SHARE, SECONDS, PER_SECOND = "percentunit", "s", "ops"

Colors = tuple[str, *tuple[tuple[float, str], ...]]
"""The color of the lowest values, and then each value from which another holds."""
PLAIN: Colors = ("text",)
RED_FROM_ONE: Colors = ("green", (1, "red"))
ORANGE_FROM_ONE: Colors = ("green", (1, "orange"))
RED_AT_ZERO: Colors = ("red", (1, "green"))
FAILED_SHARE: Colors = ("green", (0.02, "orange"), (0.1, "red"))
AGE: Colors = ("green", (60, "orange"), (900, "red"))
