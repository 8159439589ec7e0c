"""Makes docs/console.png from the support desk example: python -m tests.console.screenshot"""

import tempfile
from pathlib import Path

from tests.console.browser import chromium
from tests.support.mesh import running

ROOT = Path(__file__).parents[2]
TICKET = {"text": "I was charged twice for March. Please refund one payment."}

with (
    tempfile.TemporaryDirectory() as folder,
    running(ROOT / "examples/support_desk/mesh.yaml", Path(folder)) as mesh,
    chromium() as browser,
):
    # The first runs open the connections.
    *_, run = (mesh.run(TICKET, session_id="ticket-4821") for _ in range(3))
    page = browser.new_page(base_url=mesh.url, viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
    page.goto(f"/console#token={mesh.token}")
    page.locator(".node").first.wait_for()
    page.goto(f"/console#/runs/{run['run_id']}")
    page.locator(".reason").first.wait_for()
    page.screenshot(path=ROOT / "docs/console.png", full_page=True)
