"""The mesh's graph."""

from itertools import combinations

import pytest
from playwright.sync_api import expect

from tests.console.refunds import MESH, large_mesh

pytestmark = pytest.mark.outside

BOXES = "boxes => boxes.map(box => box.getBoundingClientRect().toJSON())"
LEFTS = "nodes => nodes.map(node => [node.dataset.agent, node.querySelector('.box').getBoundingClientRect().x])"


def overlaps(page):
    boxes = page.locator(".node .box, .edge .condition:not(:empty)").evaluate_all(BOXES)
    return [
        (a, b)
        for a, b in combinations(boxes, 2)
        if a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]
    ]


def test_rates_and_queue_depths_are_live(console, mesh):
    slow = mesh.run(agent="slow", wait="none")
    mesh.run({"amount": 1})
    expect(console.locator("[data-agent=slow] .note")).to_have_text("1 in its queue")
    expect(console.locator("[data-source=intake][data-target=instant] .note")).to_contain_text("%")
    mesh.post(f"/v1/runs/{slow['run_id']}/cancel")


def test_work_flows_from_left_to_right_through_a_loop_and_a_gate(console):
    order = ["intake", "draft", "critic", "reviewer", "pay"]
    # All at once: the graph moves when it is first fitted to its frame.
    by_agent = dict(console.locator(".node").evaluate_all(LEFTS))
    lefts = [by_agent[name] for name in order]
    assert lefts == sorted(set(lefts))
    assert not overlaps(console)
    expect(console.locator("[data-agent=reviewer] .gate")).to_have_text("critic AND risk")


def test_the_keyboard_moves_through_the_graph(console):
    console.get_by_label("Fit the whole graph").focus()
    for key in ("Tab", "ArrowDown", "Enter"):
        console.keyboard.press(key)
    expect(console.locator("aside h2")).to_have_text("slow")
    console.keyboard.press("Escape")
    expect(console.locator("aside h2")).to_contain_text("Success rates")


def test_an_agent_is_found_among_two_hundred(console, mesh):
    mesh.apply(large_mesh(200))
    try:
        expect(console.locator(".node")).to_have_count(200)
        assert not overlaps(console)
        expect(console.locator("[data-agent=a150]")).not_to_be_in_viewport()
        console.get_by_label("Find an agent").fill("a150")
        expect(console.locator("[data-agent=a150]")).to_be_in_viewport(ratio=0.99)
        expect(console.locator("aside")).to_contain_text("a74 → a150")
    finally:
        mesh.apply(MESH)
        expect(console.locator("[data-agent=intake]")).to_be_attached()


def test_the_theme_follows_the_system_until_it_is_switched(console):
    body, light, dark = console.locator("body"), "rgb(245, 246, 249)", "rgb(13, 15, 21)"
    expect(body).to_have_css("background-color", light)
    console.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    console.get_by_role("button", name="Light or dark").click()
    console.reload()
    expect(body).to_have_css("background-color", light)
