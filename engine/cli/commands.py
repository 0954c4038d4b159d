"""The commands and their flags. Each imports its work on use, so that `--help` is quick."""

import shlex
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from engine.cli.terminal import new_passphrase, progress_bar, session
from engine.errors import ConfigError, PreprocessingError
from engine.release import RELEASE

if TYPE_CHECKING:
    from engine.api.connect import Connector
    from engine.cost.profile import Profile
    from engine.scenario.schema import Scenario
    from engine.scenario.work import Outcome, Work

app = typer.Typer(
    help="Compute on several parties' joint data while each keeps its own.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Those tracebacks can show locals, and so shares.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
model_app = typer.Typer(help="Work with ONNX models.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(model_app, name="model")

File = Annotated[str, typer.Argument(metavar="FILE", help="The scenario file.")]
Sets = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, as in ring=64."),
]
InputsOption = Annotated[
    list[str] | None,
    typer.Option("--input", metavar="NAME=PATH", help="Read an input from this file instead."),
]
ByScope = Annotated[bool, typer.Option("--profile", help="Show the cost of each scope or layer.")]
Reports = Annotated[
    list[Path] | None,
    typer.Option(
        "--report", metavar="FILE", help="Write the profile as .txt, .json, .csv, .png or .svg."
    ),
]
PartyName = Annotated[
    str | None,
    typer.Option("--party", metavar="NAME", help="Be this one party of a real deployment."),
]
KeyOption = Annotated[
    Path | None,
    typer.Option("--key", metavar="FILE", help="Your key, if not beside its certificate."),
]
Listen = Annotated[
    str | None,
    typer.Option("--listen", metavar="HOST:PORT", help="Bind here, not at your address."),
]
Approve = Annotated[
    str | None,
    typer.Option(
        "--approve", metavar="DIGEST", help="Run only what `check` showed with this digest."
    ),
]
AuditFile = Annotated[
    Path | None,
    typer.Option("--audit", metavar="FILE", help="Add a line of JSON for each job to this file."),
]


class _Format(StrEnum):
    NPY = "npy"
    CSV = "csv"
    JSON = "json"


class _Request(NamedTuple):
    """A scenario file and its flags. `party` is the one that this process is, or None for all."""

    file: str
    inputs: list[str] | None
    settings: list[str] | None
    approve: str | None = None
    party: str | None = None
    key: Path | None = None
    listen: str | None = None
    inbox: str | None = None
    audit: Path | None = None

    def load(self) -> "Scenario":
        from engine.config.document import unknown_party
        from engine.scenario.schema import Options, load_scenario

        files, party = _pairs(self.inputs, "--input", "NAME=PATH"), self.party
        settings = _overrides(self.settings)
        options = Options(self.file, settings, files, self.approve, party, self.inbox)
        scenario = load_scenario(options)
        if party is None and (self.key or self.listen):
            raise ConfigError("--key and --listen belong to one party. Add --party NAME.")
        if self.inbox is not None and (party is None or not scenario.contributors):
            raise ConfigError("--inbox is for one --party of a scenario with `contributors`.")
        if party is not None and party not in scenario.parties:
            raise ConfigError(f"--party: {unknown_party(party, scenario.parties)}")
        return scenario

    def withdrawing(self) -> AbstractContextManager[None]:
        """Around the checks before `carry_out`. The other parties hear of a failure."""
        if self.party is None:
            return nullcontext()
        from engine.launch.deployment import withdrawing

        return withdrawing(self._connector(self.party))

    def carry_out(self, scenario: "Scenario", work: "Work") -> dict[str, "Outcome"]:
        with progress_bar("Preprocessing" if work.preprocess_runs else "Running") as progress:
            if self.party is None:
                from engine.launch.local import run_locally

                return run_locally(scenario, work, progress, self.audit)
            from engine.launch.deployment import run_deployed

            return {self.party: run_deployed(scenario, self._connector(self.party), work, progress)}

    def _connector(self, party: str) -> "Connector":
        from engine.api.connect import Connector

        overrides: dict[str, Any] = {}
        for pair in self.settings or []:
            with suppress(ConfigError):  # `load` reports it.
                overrides |= _overrides([pair])
        return Connector(self.file, overrides, party, self.key, self.listen, self.audit)

    def refill(self, store: Path | None) -> str:
        """The command that preprocesses for one such run."""
        seat = {"party": self.party, "key": self.key, "listen": self.listen}
        words = ["hushring", "preprocess", self.file, "--runs", "1", "--store", str(store)]
        words += [f"--{name}={value}" for name, value in seat.items() if value]
        words += [f"--set={pair}" for pair in self.settings or []]
        words += [f"--input={pair}" for pair in self.inputs or []]
        return shlex.join(words)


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
    party: PartyName = None,
    key: KeyOption = None,
    listen: Listen = None,
    inputs: InputsOption = None,
    settings: Sets = None,
    approve: Approve = None,
    audit: AuditFile = None,
    store: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use what `preprocess` put here.")
    ] = None,
    inbox: Annotated[
        str | None, typer.Option(metavar="DIR", help="Use what `collect` put here.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the results to DIR/PARTY/.")
    ] = None,
    format: Annotated[
        _Format | None,
        typer.Option(case_sensitive=False, help="The format of --out; npy by default."),
    ] = None,
    by_scope: ByScope = False,
    reports: Reports = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Run a scenario. All parties run here, a process each, or with --party only that one."""
    with session(), ExitStack() as stack:
        from engine.cli import report
        from engine.scenario.work import Work, staged

        request = _Request(file, inputs, settings, approve, party, key, listen, inbox, audit)
        with request.withdrawing():
            scenario = request.load()
            _check_reports(reports)
            if format and out is None:
                raise ConfigError(
                    "--format is for files. Add --out DIR, or print JSON with --json."
                )
            staging = stack.enter_context(staged(out))
        try:
            work = Work(store, out=out, staging=staging, format=str(format or _Format.NPY))
            outcomes = request.carry_out(scenario, work)
        except PreprocessingError as error:
            raise PreprocessingError(error.cause, error.refill and request.refill(store)) from None
    print(report.as_json(outcomes) if as_json else report.of_run(scenario, outcomes, out, by_scope))
    _save_reports(report.slowest(outcomes), reports)


@app.command()
def collect(
    file: File,
    party: Annotated[str, typer.Option(metavar="NAME", help="The party that you are.")],
    inbox: Annotated[str, typer.Option(metavar="DIR", help="Where its shares are kept.")],
    key: KeyOption = None,
    listen: Listen = None,
    inputs: InputsOption = None,
    settings: Sets = None,
    approve: Approve = None,
) -> None:
    """Take contributors' submissions for one party, until stopped."""
    with session():
        from engine.launch.study import run_collector

        request = _Request(file, inputs, settings, approve, party, key, listen, inbox)
        run_collector(request.load(), party, key, listen)


@app.command()
def submit(
    file: File,
    contributor: Annotated[str, typer.Option(metavar="NAME", help="The one that you are.")],
    key: KeyOption = None,
    inputs: InputsOption = None,
    settings: Sets = None,
    approve: Approve = None,
) -> None:
    """Check a contributor's file, and send each party its share of it."""
    with session():
        from engine.cli import report
        from engine.launch.study import run_contributor

        scenario = _Request(file, inputs, settings, approve).load()
        digest, receipts = run_contributor(scenario, contributor, key)
    print(report.of_submission(digest, receipts))


@app.command()
def preprocess(
    file: File,
    store: Annotated[
        Path, typer.Option(metavar="DIR", help="The party's store; without --party, DIR/NAME.")
    ],
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=10**9, help="How many runs to add.")
    ] = 1,
    party: PartyName = None,
    key: KeyOption = None,
    listen: Listen = None,
    inputs: InputsOption = None,
    settings: Sets = None,
    approve: Approve = None,
    audit: AuditFile = None,
) -> None:
    """Do the offline phase of later runs now. It needs shapes, and no data."""
    with session():
        from engine.cli import report
        from engine.scenario.work import Work

        request = _Request(file, inputs, settings, approve, party, key, listen, audit=audit)
        with request.withdrawing():
            scenario = request.load()
        if scenario.settings.traits.has_offline_phase:
            outcomes = request.carry_out(scenario, Work(store, preprocess_runs=runs))
            text = report.of_preprocessing(scenario, outcomes, runs, store)
        else:
            text = f"Nothing is needed: {scenario.settings.protocol} has no offline phase."
    print(text)


@app.command("store")
def show_store(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A party's store, or a directory of them.")
    ],
) -> None:
    """Show how many runs of what a store holds. It may be in use."""
    with session():
        from engine.cli import report
        from engine.preprocessing.store.ledger import LEDGER
        from engine.preprocessing.store.summary import summary

        inner = sorted(ledger.parent for ledger in directory.glob(f"*/{LEDGER}"))
        sections = [report.of_store(path, summary(path)) for path in inner or [directory]]
    print("\n\n".join(sections))


@app.command()
def dealer(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A cluster or scenario file.")],
    key: KeyOption = None,
    listen: Listen = None,
    settings: Sets = None,
) -> None:
    """Serve as the dealer of 2pc-dealer. It takes any number of jobs, until stopped."""
    with session():
        from engine.launch.dealer import run_dealer

        run_dealer(file, _overrides(settings), key, listen)


@app.command()
def check(
    file: File,
    inputs: InputsOption = None,
    settings: Sets = None,
    save_plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write plan files, which run no code.")
    ] = None,
    by_scope: ByScope = False,
    reports: Reports = None,
) -> None:
    """Validate a scenario, and show who learns what and the cost. Connects to nobody."""
    with session():
        from engine.cli import report
        from engine.scenario.check import check_scenario

        scenario = _Request(file, inputs, settings).load()
        _check_reports(reports)
        checked = check_scenario(scenario, save_plan)
        text = report.of_check(checked, by_scope or scenario.model is not None)
    print(text)
    _save_reports(checked.cost, reports)


@app.command()
def compare(file: File, inputs: InputsOption = None, settings: Sets = None) -> None:
    """Show where fixed point parts from floating point. It runs sample data, without secrecy."""
    with session():
        from engine.scenario.compare import compare_scenario

        comparison = compare_scenario(_Request(file, inputs, settings).load())
    print(comparison)
    if comparison.line is not None:
        raise typer.Exit(1)


@app.command()
def keygen(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A party, a contributor or dealer.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the files.")] = Path(),
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=36500, help="How long it is valid.")
    ] = 365,
    passphrase: Annotated[
        bool, typer.Option("--passphrase", help="Encrypt the key with a passphrase.")
    ] = False,
) -> None:
    """Make a certificate and its key. NAME.crt is for the others; NAME.key stays with you."""
    with session():
        from engine.config.cluster import DEALER, name_fault
        from engine.net.identity import fingerprint, read_certificate, write_identity

        if name != DEALER and (fault := name_fault(name)):
            raise ConfigError(fault)
        identity = write_identity(name, out, days, new_passphrase() if passphrase else None)
    print(f"Certificate  {identity.certificate}  (give it to the other parties)")
    print(f"Key          {identity.key}  (keep it secret)")
    print(f"Fingerprint  {fingerprint(read_certificate(identity.certificate))}")


@model_app.command()
def skeleton(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file, or a folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default NAME.skeleton.onnx, beside it.")
    ] = None,
) -> None:
    """Write the architecture without the weights, which is all that the other parties need."""
    with session():
        from engine.scenario.model import write_skeleton

        written = write_skeleton(model, out)
    print(f"Skeleton  {written}  (give it to the other parties)")


def _check_reports(files: list[Path] | None) -> None:
    from engine.cost.report import check_destination

    for file in files or []:
        check_destination(file)


def _save_reports(profile: "Profile", files: list[Path] | None) -> None:
    """After the results are printed, so that a report which cannot be written loses nothing."""
    for file in files or []:
        with session():
            profile.save(file)


def _overrides(settings: list[str] | None) -> dict[str, Any]:
    from engine.config.yaml_file import parse_value

    pairs = _pairs(settings, "--set", "KEY=VALUE")
    return {name: parse_value(text, f"--set {name}") for name, text in pairs.items()}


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
