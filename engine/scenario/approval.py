"""What an approval covers: all that decides what a scenario computes, and who learns it.

It holds nothing that may differ between the parties' copies, so each gets the same digest. That
digest is never sent: from it, a peer could guess a public value that was passed by mistake.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.compiler.compile import program_of
from engine.errors import ConfigError
from engine.runtime.roster import format_of
from engine.scenario.agreement import meanings
from engine.scenario.inputs import ReadInput
from engine.scenario.schema import PUBLIC, SHARED, Scenario
from engine.workflows.workflow import Workflow


@dataclass(frozen=True)
class Approval:
    scenario: Scenario
    workflow: Workflow
    values: Mapping[str, ReadInput]
    """The inputs that were read here. Those of a single party play no part."""

    @property
    def unknown(self) -> list[str]:
        """The inputs that the digest must cover, and that were not read."""
        return [
            name
            for name, entry in self.scenario.inputs.items()
            if entry.owner in (PUBLIC, SHARED) and name not in self.values
        ]

    @property
    def public(self) -> dict[str, NDArray[Any]]:
        """The values that a run would use, in the plan's dtypes."""
        program, entries = program_of(self.workflow.plan), self.scenario.inputs
        defaults = {program.inputs[at].name: value for at, value in program.state.items()}
        given = {n: value.data for n, value in self.values.items() if entries[n].owner == PUBLIC}
        return {name: value for name, value in defaults.items() if name not in entries} | given

    @property
    def secrets(self) -> dict[str, Sequence[str]]:
        return {name: value.secrets for name, value in self.values.items() if value.secrets}

    @property
    def settings(self) -> dict[str, Any]:
        """With the format that the plan gets."""
        settings = self.scenario.settings
        format = format_of(settings, program_of(self.workflow.plan).precision)
        return settings.agreed() | asdict(format)

    @property
    def meanings(self) -> dict[str, Any]:
        return {meaning.label: meaning.value for meaning in meanings(self.scenario)}

    @property
    def digest(self) -> str | None:
        """SHA-256 in hex, or None while an input that it must cover is unknown."""
        if self.unknown:
            return None
        scenario = self.scenario
        content = {
            "plan": self.workflow.digest,
            "training": None,
            **self.workflow.terms,
            "shards": scenario.shards and scenario.shards.count,
            "parties": sorted(scenario.parties),
            "settings": self.settings,
            "formats": [
                astuple(format_of(scenario.settings, program_of(plan).precision))
                for plan in (*self.workflow.uses, *self.workflow.once.values())
            ],
            "public": {name: _fingerprint(value) for name, value in self.public.items()},
            "secrets": self.secrets,
            "meanings": self.meanings,
        }
        return sha256(
            json.dumps(["hushring approval", content], sort_keys=True).encode()
        ).hexdigest()

    def require(self, approved: str) -> None:
        if self.unknown:
            raise ConfigError(
                f"--approve covers the input {self.unknown[0]!r}, which cannot be read here. "
                "Supply it, or preprocess without --approve, which uses no party's data."
            )
        if approved.strip().lower() != (digest := self.digest):
            raise ConfigError(
                "This is not the approved plan, or not with the approved parties, settings and "
                "public or shared inputs. Review it with `hushring check`. --approve takes the "
                "digest on its last line, and not the digest of the plan alone.\n"
                f"  approved: {approved}\n  this run: {digest}"
            )


def _fingerprint(array: NDArray[Any]) -> list[Any]:
    if array.dtype.kind == "f":  # Files spell a missing value with different bits.
        array = np.where(np.isnan(array), np.nan, array)
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return [array.dtype.kind, array.shape, sha256(data).hexdigest()]
