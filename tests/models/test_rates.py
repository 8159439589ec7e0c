"""The estimator and the choice of routes to skip, without a mesh."""

import pytest

from agentmesh.routing.learning import Rate, learn, skipped
from agentmesh.spec.mesh import Routing
from benchmarks import learning as benchmark

LEARNING = Routing(mode="learning")
GOOD, BAD, WORSE = Rate(0.92, 50), Rate(0.45, 50), Rate(0.1, 50)


def rate_after(results, routing=LEARNING):
    rate = None
    for success in results:
        rate = learn(rate, success, routing)
    return rate


def test_a_rate_is_a_mean_in_which_recent_results_weigh_more():
    assert rate_after([True] * 500) == Rate(1.0, 500)
    assert rate_after([False] * 3) == Rate(0.0, 3)
    assert rate_after([True, False, True], Routing(decay=0.5)).ratio == pytest.approx((0.25 + 1) / (0.25 + 0.5 + 1))


def test_a_result_weighs_three_times_only_while_its_route_is_skipped():
    assert learn(Rate(0.0, 5000), True, LEARNING).ratio == pytest.approx(1 - 0.974**3)
    assert learn(Rate(0.0, 5000), True, Routing()).ratio == pytest.approx(1 - 0.974)
    assert learn(Rate(1.0, 5000), False, LEARNING).ratio == pytest.approx(0.974)


@pytest.mark.parametrize(
    ("matching", "protected", "expected"),
    [
        ({"b": GOOD, "c": BAD, "d": None}, (), {"c"}),
        ({"b": GOOD, "c": Rate(0.0, 9), "d": Rate(0.0, 10), "e": Rate(0.7, 50)}, (), {"d"}),
        ({"b": WORSE, "c": BAD}, ("b",), {"c"}),
        ({"b": WORSE, "c": BAD, "d": WORSE}, (), {"b", "d"}),
        ({"b": WORSE}, (), set()),
        ({}, (), set()),
    ],
)
def test_which_routes_are_skipped(matching, protected, expected):
    assert skipped(matching, protected, LEARNING, lambda: 0.5) == expected


def test_nothing_is_skipped_in_static_mode_or_when_exploring():
    assert not skipped({"b": GOOD, "c": BAD}, (), Routing(), lambda: 0.5)
    assert not skipped({"b": GOOD, "c": BAD}, (), LEARNING, lambda: 0.049)


def test_the_defaults_shed_a_failing_route_take_it_back_and_leave_a_sound_one_alone():
    outages = [benchmark.outage(seed) for seed in range(100)]
    assert max(outage.results_to_shed for outage in outages) <= 30
    assert max(outage.share_while_shed for outage in outages) < 0.1
    assert max(outage.decisions_to_return for outage in outages) <= benchmark.RETURN_BOUND_DECISIONS
    steady = [made.taken for seed in range(500) for made in benchmark.decisions([benchmark.STEADY] * 1000, seed)]
    assert steady.count(False) / len(steady) < 0.02
