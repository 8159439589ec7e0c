"""Lists, and one run."""

import pytest
from playwright.sync_api import expect

from tests.console.refunds import failing
from tests.support.steering import request_of

pytestmark = pytest.mark.outside

MARKUP = '<img src="/x" onerror="document.title=1"><b>bold</b>'


def open_run(console, run):
    console.goto(f"/console#/runs/{run['run_id']}")
    expect(console.locator("h1")).to_contain_text(run["run_id"])
    return console.get_by_role("status")


def test_runs_are_filtered_and_paged_and_lead_to_their_session(console, mesh):
    session = "a/b?c=#d %"
    runs = [mesh.run({"amount": number}, session_id=session)["run_id"] for number in range(53)]
    console.get_by_role("link", name="Runs", exact=True).click()
    console.get_by_label("Session", exact=True).fill(session)
    console.get_by_label("Status").select_option("completed")
    ids = console.locator("tbody td:first-child")
    expect(ids).to_have_text(runs[:2:-1])
    console.get_by_role("link", name="Next page").click()
    expect(ids).to_have_text(runs[2::-1])
    console.get_by_role("link", name="Sessions").click()
    expect(console.locator("h1")).to_have_text("Sessions")
    console.get_by_role("link", name=session).click()
    expect(console.locator("h1")).to_have_text(f"Session {session}")
    expect(console.locator(".payload").first).to_contain_text("amount52")


def test_a_run_shows_its_path_with_the_reasons_of_explain(console, mesh):
    run = mesh.run({"amount": 5})
    open_run(console, run)
    expect(console.locator(".node[data-tone=good] .name")).to_have_text(["intake", "instant"])
    expect(console.locator(".edge[data-tone=good]")).to_have_attribute("data-target", "instant")
    absences = mesh.get(f"/v1/runs/{run['run_id']}/explain")["not_run"]
    summaries = [absence["summary"].replace("`", "") for absence in absences]
    expect(console.locator(".reason > p:first-of-type")).to_have_text(summaries)
    console.locator("[data-agent=risk]").click()
    expect(console.locator(".reason")).to_contain_text("amount = 5")


def test_a_run_is_followed_live(console, mesh):
    run = mesh.run({"amount": 500})
    status = open_run(console, run)
    expect(status).to_have_text("waiting")
    console.locator("summary").first.click()
    yields = {"approved": True, "amount": 1, "note": "", "channel": "card", "tags": []}
    assert mesh.approve(request_of(mesh, run), yields).is_success
    expect(status).to_have_text("completed")
    expect(console.locator("[data-agent=pay]")).to_have_attribute("data-tone", "good")
    expect(console.locator("details[open] summary")).to_be_focused()


def test_a_run_is_canceled(console, mesh):
    run = mesh.run({"amount": 500})
    status = open_run(console, run)
    console.once("dialog", lambda dialog: dialog.accept())
    console.get_by_role("button", name="Cancel run").click()
    expect(status).to_have_text("canceled")
    assert mesh.read(run)["status"] == "canceled"


def test_a_failed_run_shows_markup_as_text_and_is_retried(console, mesh):
    failing.add(MARKUP)
    status = open_run(console, mesh.run({"amount": 1, "text": MARKUP, MARKUP: 1}, session_id=MARKUP))
    expect(console.locator("main").get_by_role("alert")).to_contain_text(MARKUP)
    expect(console.locator(".payload .text").last).to_have_text(MARKUP)
    expect(console.locator("main img, .payload b")).to_have_count(0)
    failing.remove(MARKUP)
    console.get_by_role("button", name="Retry failed steps").click()
    expect(status).to_have_text("completed")


def test_a_long_payload_is_cut_until_all_of_it_is_asked_for(console, mesh):
    open_run(console, mesh.run({"text": "word " * 10_000 + "the end"}, agent="instant"))
    payload = console.locator("h2:text-is('Input') + .payload")
    expect(payload).not_to_contain_text("the end")
    payload.get_by_role("button").click()
    expect(payload).to_contain_text("the end")


def test_a_run_that_is_not_there_is_named(console):
    console.goto("/console#/runs/nothing")
    expect(console.locator("main").get_by_role("alert")).to_contain_text("no run 'nothing'")
