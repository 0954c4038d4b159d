"""The commands and their flags. Each imports its work on use, so that `--help` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from engine.cli.terminal import progress_bar, session
from engine.errors import ConfigError
from engine.release import RELEASE

if TYPE_CHECKING:
    from engine.scenario.schema import Scenario

app = typer.Typer(
    help="Compute on several parties' joint data while each keeps its own.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Those tracebacks can show locals, and so shares.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[str, typer.Argument(metavar="FILE", help="The scenario file.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in ring=64."),
]
Inputs = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=PATH", help="Read an input from this file instead."),
]
ByScope = Annotated[bool, typer.Option("--profile", help="Show the cost of each scope.")]


def _version(asked: bool) -> None:
    if asked:
        print(f"hushring {RELEASE}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the release.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    file: File,
    party: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run this one party of a real deployment.")
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The party's key, if not beside its certificate."),
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Bind here, not at the party's address.")
    ] = None,
    inputs: Inputs = None,
    settings: Sets = None,
    approve: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="Refuse any plan but this one.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the results to DIR/PARTY/.")
    ] = None,
    by_scope: ByScope = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Run a scenario: all parties here, a process each, or one party with --party."""
    with session():
        from engine.cli import report
        from engine.scenario.outcome import staged

        if party is None and (key or listen):
            raise ConfigError("--key and --listen belong to one party. Add --party NAME.")
        scenario = _load(file, settings, inputs, approve)
        with staged(out) as staging, progress_bar() as progress:
            if party is None:
                from engine.scenario.local import run_locally

                outcomes = run_locally(scenario, out, staging, progress)
            else:
                from engine.scenario.party import run_deployed

                outcome = run_deployed(scenario, party, key, listen, out, staging, progress)
                outcomes = {party: outcome}
    print(report.as_json(outcomes) if as_json else report.of_run(scenario, outcomes, out, by_scope))


@app.command()
def check(
    file: File,
    inputs: Inputs = None,
    settings: Sets = None,
    save_plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the plan, which runs no code.")
    ] = None,
    by_scope: ByScope = False,
) -> None:
    """Validate a scenario, and show who learns what and the cost. Connects to nobody."""
    with session():
        from engine.cli import report
        from engine.scenario.check import check_scenario

        scenario = _load(file, settings, inputs, None)
        plan, cost = check_scenario(scenario, save_plan)
    print(report.of_check(scenario, plan, cost, by_scope))
    if save_plan:
        print(f"\nSaved the plan as {save_plan}. To run no other: --approve {plan.digest}")


@app.command()
def keygen(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A party's name, or dealer.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")] = Path(),
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=36500, help="How long it is valid.")
    ] = 365,
) -> None:
    """Write NAME.crt, for the other parties, and NAME.key, which stays with you."""
    with session():
        from engine.config.cluster import DEALER, name_fault
        from engine.net.identity import fingerprint, read_certificate, write_identity

        if name != DEALER and (fault := name_fault(name)):
            raise ConfigError(fault)
        identity = write_identity(name, out, days=days)
    print(f"Certificate  {identity.certificate}  (give it to the other parties)")
    print(f"Key          {identity.key}  (keep it secret)")
    print(f"Fingerprint  {fingerprint(read_certificate(identity.certificate))}")


def _load(
    file: str, settings: list[str] | None, inputs: list[str] | None, approve: str | None
) -> "Scenario":
    from engine.config.yaml_file import parse_value
    from engine.scenario.schema import Options, load_scenario

    overrides = {
        name: parse_value(text, f"--set {name}")
        for name, text in _pairs(settings, "--set", "KEY=VALUE").items()
    }
    return load_scenario(Options(file, overrides, _pairs(inputs, "--input", "NAME=PATH"), approve))


def _pairs(given: list[str] | None, flag: str, form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or []:
        name, _, value = map(str.strip, text.partition("="))
        if not name or not value:
            raise ConfigError(f"{flag} takes {form}, not {text!r}.")
        if name in pairs:
            raise ConfigError(f"{flag} names {name} twice.")
        pairs[name] = value
    return pairs
