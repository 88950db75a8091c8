import json

import click

from looptop.cli.console import print_out, say
from looptop.cli.lab_options import runtime_option, scenarios_option
from looptop.cli.options import json_option
from looptop.formatting import printable
from looptop.lab.catalogue import read_catalogue
from looptop.scenario import Scenario


@click.command(short_help="List ways to block a loop, and their fixes.")
@runtime_option
@scenarios_option
@json_option
def scenarios(runtime: str, folders: tuple[str, ...], as_json: bool) -> int:
    """List the scenarios: ways to block a loop, and their fixes."""
    catalogue = read_catalogue(runtime, folders)
    if as_json:
        print_out(json.dumps([_as_json(scenario) for scenario in catalogue.scenarios], indent=2) + "\n")
    else:
        _print_by_topic(catalogue.scenarios)
    for broken in catalogue.broken:
        say(f"Skipped {broken.sentence}")
    return 0


def _as_json(scenario: Scenario) -> dict[str, object]:
    parameters = {
        each.name: {"min": each.least, "default": each.default, "max": each.most} for each in scenario.parameters
    }
    return {name: value for name, value in scenario._asdict().items() if name != "code"} | {"parameters": parameters}


def _print_by_topic(listed: tuple[Scenario, ...]) -> None:
    topic, width = None, max((len(scenario.name) for scenario in listed), default=0)
    for scenario in listed:
        if scenario.topic != topic:
            click.secho(printable(topic := scenario.topic), bold=True)
        role = click.style(f"{scenario.role or '':<7}", fg="red" if scenario.role == "problem" else "green")
        defaults = " ".join(f"{each.name}={each.default:g}" for each in scenario.parameters)
        about = f"{printable(scenario.title)}  {click.style(defaults, dim=True) if defaults else ''}"
        click.echo(f"  {printable(scenario.name):<{width}}  {role}  {about}".rstrip())
