"""A run's events, as server-sent events."""

import gc
import json
from itertools import islice

import pytest
from nats.aio.subscription import Subscription

from agentmesh.bus.streams import Stream
from agentmesh.gateway import events_api
from tests.api.desk import answer, failing, gateway
from tests.support.client import eventually


def following(client, run, **headers):
    return client.http.stream("GET", f"/v1/runs/{run['run_id']}/events", headers=headers)


def events(response):
    fields = {}
    for line in response.iter_lines():
        if line and not line.startswith(":"):
            name, _, value = line.partition(": ")
            fields[name] = value
        elif fields:
            yield fields | {"data": json.loads(fields["data"])}
            fields = {}


def all_events(client, run, **headers):
    with following(client, run, **headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        return list(events(response))


def story(found):
    return [(event["data"].get("agent", event["event"]), event["data"]["status"]) for event in found]


def test_a_run_is_followed_live_to_its_end(mesh):
    run = mesh.run({"ask": True}, wait="none")
    with following(mesh, run) as response:
        stream = events(response)
        assert story(islice(stream, 5)) == [
            ("triage", "running"),
            ("run", "running"),
            ("triage", "delivered"),
            ("person", "waiting"),
            ("run", "waiting"),
        ]
        ended = answer(mesh, run)
        rest = list(stream)
    assert story(rest) == [
        ("person", "delivered"),
        ("close", "running"),
        ("run", "running"),
        ("close", "delivered"),
        ("run", "completed"),
    ]
    assert rest[-2]["data"] == ended["steps"][-1]
    assert rest[-1]["data"].items() <= ended.items()


def test_a_stream_resumes_after_any_event(mesh):
    run = mesh.run({"ask": False, "text": "two\n\nlines\r"})
    whole = all_events(mesh, run)
    assert [event["id"] for event in whole] == [str(number) for number in range(1, len(whole) + 1)]
    for count, event in enumerate(whole, 1):
        assert all_events(mesh, run, **{"Last-Event-ID": event["id"]}) == whole[count:]


def test_a_stopping_gateway_ends_its_streams_and_another_resumes_them(mesh):
    run = mesh.run({"ask": True})
    with gateway(mesh.name, mesh.nats_url) as replica, following(replica, run) as response:
        stream = events(response)
        before = [next(stream)]
        replica.stop()
        before += stream
    answer(mesh, run)
    assert before + all_events(mesh, run, **{"Last-Event-ID": before[-1]["id"]}) == all_events(mesh, run)


def test_a_retried_run_goes_on_past_its_first_end(mesh):
    failing.add("events")
    run = mesh.run(agent="flaky", session_id="events")
    first = all_events(mesh, run)
    failing.remove("events")
    mesh.post(f"/v1/runs/{run['run_id']}/retry")
    later = all_events(mesh, run, **{"Last-Event-ID": first[-1]["id"]})
    assert (story(first)[-1], story(later)[-1]) == (("run", "failed"), ("run", "completed"))


def test_a_large_output_arrives_whole(mesh):
    given = {"text": "x" * 2_000_000}
    assert all_events(mesh, mesh.run(given, agent="echo"))[-2]["data"]["output"] == given


def test_a_quiet_stream_is_kept_alive_and_leaves_nothing_behind(mesh, monkeypatch):
    monkeypatch.setattr(events_api, "KEEP_ALIVE_SECONDS", 0)
    run = mesh.run({"ask": True})

    def followers():
        subject = f"agentmesh.{mesh.name}.{Stream.LOG}.{run['run_id']}"
        return [found for found in gc.get_objects() if type(found) is Subscription and found.subject == subject]

    with following(mesh, run) as response:
        lines = response.iter_lines()
        assert ": keep-alive" in lines
        (subscription,) = followers()
        assert not subscription._closed
    eventually(lambda: subscription._closed)


@pytest.mark.parametrize("last", ["x", "-1", "9" * 5000])
def test_a_bad_last_event_id_is_named(mesh, last):
    refused = mesh.http.get(f"/v1/runs/{mesh.run(agent='echo')['run_id']}/events", headers={"Last-Event-ID": last})
    assert (refused.status_code, refused.json()["error"][:14]) == (422, "Last-Event-ID:")


@pytest.mark.parametrize("run", ["0" * 24, "*", ">"])
def test_only_a_run_that_is_kept_can_be_followed(mesh, run):
    assert mesh.http.get(f"/v1/runs/{run}/events").status_code == 404
