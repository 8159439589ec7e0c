"""Starts the support desk, sends it a few tickets, and shows the way that each took. `make demo` runs this."""

import sys
from pathlib import Path

from agentmesh.cli.support.hosting import hosted_once
from agentmesh.cli.support.screen import Failure, show, text
from agentmesh.cli.support.story import story

TICKETS = (
    "Where can I find last month's invoice?",
    "I was charged twice and want a refund.",
    "The dashboard is down for our whole team.",
)


def main():
    with hosted_once(Path(__file__).with_name("mesh.yaml")) as gateway:
        for ticket in TICKETS:
            run = gateway.caller.start_run({"text": ticket}, wait="end")
            show("", text("Ticket: ", "bold cyan") + ticket, story(gateway.explain(run.run_id)))
            if run.status != "completed":
                sys.exit(1)
            show("", text("Answer: ", "bold green") + text(run.result["reply"]["message"]), "", text("─" * 60, "dim"))
    show("", "Send it a ticket of your own:")
    show(text("""  .venv/bin/agentmesh run examples/support_desk/mesh.yaml --input '{"text": "Urgent!"}'""", "bold"))


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(failure.message)
    except KeyboardInterrupt:
        sys.exit(130)
