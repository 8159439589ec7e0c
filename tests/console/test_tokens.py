"""Getting in."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.outside


def test_each_view_asks_for_the_token_that_it_needs(page, mesh):
    page.goto("/")
    expect(page.locator("h1")).to_have_text("This view needs the caller's token")
    page.get_by_label("Caller's token").fill(mesh.approver_token)
    page.keyboard.press("Enter")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("you sent the other one")
    page.get_by_label("Caller's token").fill(f" {mesh.token} ")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("refunds")
    page.get_by_role("link", name="Inbox").click()
    expect(page.locator("h1")).to_have_text("This view needs the approver's token")


def test_tokens_leave_the_address_and_outlast_a_reload(console, mesh):
    assert console.url == f"{mesh.url}/console#/mesh"
    console.reload()
    expect(console.locator("h1")).to_have_text("refunds")
    console.go_back()
    assert "token" not in console.url


def test_an_approver_alone_lands_in_the_inbox(page, mesh):
    page.goto(f"/console#approver_token={mesh.approver_token}")
    expect(page.locator("h1")).to_have_text("Inbox")
