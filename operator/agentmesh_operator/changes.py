"""When a change to several objects is whole.

`kubectl apply` sends them one by one, and each state on the way may be a valid mesh. So nothing goes live until
the objects have been still for a moment, and a change that `render` stamped waits until all its objects are there.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from agentmesh.spec.resources import CHANGE_ANNOTATION, Object
from agentmesh_operator.objects import digest

SETTLE_SECONDS = 1.0


def fingerprint(objects: Iterable[Object]) -> str:
    """Changes with any edit that matters, and not with a status or a replica count, which an autoscaler may churn."""
    return digest(
        [
            (o["metadata"]["uid"], _stamp(o), o.get("data"), o.get("spec", {}) | {"replicas": None})
            for o in sorted(objects, key=lambda o: o["metadata"]["uid"])
        ]
    )


def count_stamps(objects: Iterable[Object]) -> dict[str, int]:
    return dict(Counter(filter(None, map(_stamp, objects))))


def unfinished(stamps: Mapping[str, int], live: Mapping[str, int]) -> str:
    """Describes a change that is still arriving; empty if none is.

    `live` is the count from when the mesh last went live. A stamp that has gained no object since then is not
    arriving: its objects are left over, or some were deleted by hand.
    """
    for stamp, arrived in stamps.items():
        total = stamp.rpartition("/")[2]
        if total.isdecimal() and live.get(stamp, 0) < arrived < int(total[:9]):
            return f"{arrived} of the {total} objects of change {stamp} have arrived"
    return ""


def _stamp(target: Object) -> str:
    return str(target["metadata"].get("annotations", {}).get(CHANGE_ANNOTATION, ""))
