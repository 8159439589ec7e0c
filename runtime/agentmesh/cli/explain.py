"""`agentmesh explain`."""

import click

from agentmesh.cli.support.options import Target, json_option, run_argument, targeted
lazy from agentmesh.cli.support.finding import connected
lazy from agentmesh.cli.support.screen import show, show_json
lazy from agentmesh.cli.support.story import story


@click.command()
@run_argument
@click.option("--outputs", "-o", is_flag=True, help="Show what each step answered.")
@json_option
@targeted
def explain(target: Target, run: str, outputs: bool, as_json: bool) -> None:
    """Show a run as a tree, and why each other agent did not run.

    RUN is an id, its beginning, or `last`.
    """
    with connected(target) as gateway:
        explanation = gateway.explain(gateway.run_id(run))
        answered = {step["id"]: step["output"] for step in gateway.read(explanation.run_id)["steps"]} if outputs else {}
    for step in explanation.steps:
        step.output = answered.get(step.id)
    return show_json(explanation) if as_json else show(story(explanation))
