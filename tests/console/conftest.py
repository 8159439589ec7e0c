import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium
from tests.console.refunds import AGENTS, MESH
from tests.support.mesh import inline


@pytest.fixture(scope="module")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("console"), AGENTS) as mesh:
        yield mesh


@pytest.fixture(scope="module")
def tab(mesh):
    """One for a file of tests: a new one costs more than most of them do."""
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser.new_page(base_url=mesh.url, viewport={"width": 1440, "height": 860})


@pytest.fixture
def page(tab, mesh):
    """A test also fails on a script's error, a breach of the page's policy, or a request to another host."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: line.type == "error" and "Failed to load" not in line.text and faults.append(line.text),
        "request": lambda request: request.url.startswith(mesh.url) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto("/healthz")
    tab.evaluate("sessionStorage.clear(); localStorage.clear()")
    assert not faults


@pytest.fixture
def console(page, mesh):
    """The page, with both tokens."""
    page.goto(f"/console#token={mesh.token}&approver_token={mesh.approver_token}")
    expect(page.locator(".node").first).to_be_attached()
    return page
