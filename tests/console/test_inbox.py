"""A person reads a request and answers it."""

import pytest
from playwright.sync_api import expect

from tests.support.steering import request_of

pytestmark = pytest.mark.outside

HUGE = 2**63 + 1


@pytest.fixture
def run(console, mesh):
    run = mesh.run({"amount": 500, "account": HUGE, "text": "<i>twice</i>"})
    request_of(mesh, run)  # The inbox opens a request only if it is there as the view loads.
    console.goto(f"/console#/runs/{run['run_id']}")
    console.get_by_role("link", name="Answer").click()
    console.get_by_label("amount").fill(str(HUGE))
    console.get_by_label("voucher").check()
    console.get_by_label("tags").fill('["late"]')
    console.get_by_label("Your name").fill("a tester")
    return run


def send(console):
    console.get_by_role("button", name="Send answer").click()


def test_the_form_gives_the_yields_with_their_types(console, mesh, run):
    expect(console.locator(".payload").first).to_contain_text(f"account{HUGE}text<i>twice</i>")
    console.get_by_label("No", exact=True).check()
    send(console)
    expect(console.get_by_role("status")).to_contain_text("Your answer is recorded")
    step = mesh.read(run, "end")["steps"][-1]
    assert step["by"] == "a tester"
    assert step["output"] == {"approved": False, "amount": HUGE, "note": "", "channel": "voucher", "tags": ["late"]}


def test_nothing_is_sent_until_each_field_will_do(console, mesh, run):
    console.get_by_label("tags").fill("late")
    send(console)
    expect(console.locator("input:invalid, textarea:invalid")).to_have_count(3)
    console.get_by_label("Yes").check()
    console.get_by_label("tags").fill("{}")
    send(console)
    expect(console.locator("form").get_by_role("alert")).to_contain_text("tags")
    assert mesh.read(run)["status"] == "waiting"


def test_a_request_that_is_gone_keeps_its_form_and_says_so(console, mesh, run):
    mesh.post(f"/v1/runs/{run['run_id']}/cancel")
    expect(console.get_by_text("Nothing waits for an answer.")).to_be_visible()
    console.get_by_label("Yes").check()
    send(console)
    expect(console.locator("form").get_by_role("alert")).to_contain_text("was canceled")
