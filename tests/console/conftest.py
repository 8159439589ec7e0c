import pytest
from playwright.sync_api import expect

from tests.console.browser import chromium
from tests.console.refunds import AGENTS, MESH
from tests.support.mesh import inline


@pytest.fixture(scope="package")
def mesh(tmp_path_factory):
    with inline(MESH, tmp_path_factory.mktemp("console"), AGENTS) as mesh:
        yield mesh


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, mesh):
    """A test also fails on a script's error, a breach of the page's policy, or a request to another host."""
    faults = []
    with browser.new_context(base_url=mesh.url, viewport={"width": 1440, "height": 860}) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda m: m.type == "error" and "Failed to load" not in m.text and faults.append(m.text))
        page.on("request", lambda request: request.url.startswith(mesh.url) or faults.append(request.url))
        yield page
    assert not faults


@pytest.fixture
def console(page, mesh):
    """The page, with both tokens."""
    page.goto(f"/console#token={mesh.token}&approver_token={mesh.approver_token}")
    expect(page.locator(".node").first).to_be_attached()
    return page
