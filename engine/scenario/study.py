"""A scenario with contributors, for those who have only its terms: to collect, and to submit."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from engine.compiler.target import Target
from engine.errors import ConfigError, InputError
from engine.graph.nests import PackedTable
from engine.ring.array import RingArray
from engine.scenario.entries import TableEntry
from engine.scenario.inputs import absence, read_input
from engine.scenario.planning import known_shapes, with_program
from engine.scenario.schema import PUBLIC, Scenario
from engine.scenario.tables import read_secret_table
from engine.scenario.workflow import make_workflow
from engine.workflows.approval import require_approved
from engine.workflows.contributors.running import StudyRun

_log = logging.getLogger("engine.scenario")


class Terms(NamedTuple):
    scenario: Scenario
    study: StudyRun
    digest: str
    target: Target

    @classmethod
    def of(cls, scenario: Scenario, study: StudyRun) -> "Terms":
        agreed = scenario.settings, scenario.parties
        return cls(scenario, study, study.approval(*agreed), study.target(*agreed))

    @property
    def share_bytes(self) -> int:
        return self.study.form.size(self.target)

    def submission(self, contributor: str) -> list[RingArray]:
        """Its files, read, checked and encoded."""
        tables = read_contribution(self.scenario, contributor)
        try:
            return self.study.form.encoded(tables, self.target)
        except InputError as error:
            raise InputError(f"{contributor} cannot submit. {error}") from None


def terms_of_study(scenario: Scenario, me: str) -> Terms:
    """Only public inputs are read."""
    if not scenario.contributors:
        raise ConfigError(f"{scenario.options.file} lists no `contributors`.")
    scenario, program = with_program(scenario, me)
    public = [name for name, entry in scenario.inputs.items() if entry.owner == PUBLIC]
    values = {name: read_input(scenario, name, me) for name in public}
    study = make_workflow(scenario, program, known_shapes(scenario, values), values, me)
    assert isinstance(study, StudyRun)
    terms = Terms.of(scenario, study)
    if scenario.options.approve is not None:
        require_approved(scenario.options.approve, terms.digest)
    return terms


def read_contribution(scenario: Scenario, contributor: str) -> dict[str, PackedTable]:
    tables = {}
    for name, file in _files(scenario, contributor):
        entry = scenario.inputs[name]
        assert isinstance(entry, TableEntry)
        try:
            if file is None:
                raise InputError(f"It has no `file`. Add one, or use --input {name}=PATH.")
            tables[name] = read_secret_table(scenario, name, entry, file)[0]
        except InputError as error:
            where = scenario.document.where(scenario.location(name))
            message = f"{where}: {contributor} cannot supply the input {name!r}.\n{error}"
            raise InputError(message) from None
    return tables


def contributors_here(scenario: Scenario, *, is_run: bool = True) -> list[str]:
    """Those who have a file on this machine. In a run, no file may stand for two of them."""
    files = {name: dict(_files(scenario, name)) for name in scenario.contributors}
    first, *others = scenario.contributors
    for name, file in files[first].items() if others else ():
        if file is None or file != files[others[0]][name]:
            continue
        if not is_run:
            return [first] * os.path.lexists(file)
        raise scenario.document.error(
            scenario.location(name),
            'On one machine each contributor needs a file of its own, as in "{contributor}.csv".',
        )
    here = [
        name for name, own in files.items() if any(x and os.path.lexists(x) for x in own.values())
    ]
    if away := sorted(files.keys() - {*here}):
        reason = absence(next(iter(files[away[0]].values())))
        _log.info("Contributors without a file here: %d. For one, %s.", len(away), reason)
    return here


def _files(scenario: Scenario, contributor: str) -> Iterator[tuple[str, Path | None]]:
    return ((name, scenario.file_of(name, contributor)) for name in scenario.contributed)
