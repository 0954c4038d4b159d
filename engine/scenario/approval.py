"""What an approval of a scenario covers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from engine.api.plan import Plan
from engine.compiler.compile import program_of
from engine.errors import ConfigError
from engine.scenario.agreement import meanings
from engine.scenario.inputs import ReadInput
from engine.scenario.schema import PUBLIC, SHARED, Scenario
from engine.workflows.approval import agreed_settings, approval_digest, require_approved
from engine.workflows.workflow import Workflow


def public_values(
    scenario: Scenario, plan: Plan, values: Mapping[str, ReadInput]
) -> dict[str, NDArray[Any]]:
    """Those that a run would use, in the plan's dtypes."""
    program, entries = program_of(plan), scenario.inputs
    defaults = {program.inputs[at].name: value for at, value in program.state.items()}
    given = {name: value.data for name, value in values.items() if entries[name].owner == PUBLIC}
    return {name: value for name, value in defaults.items() if name not in entries} | given


def meanings_by_label(scenario: Scenario) -> dict[str, Any]:
    return {meaning.label: meaning.value for meaning in meanings(scenario)}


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
        return public_values(self.scenario, self.workflow.plan, self.values)

    @property
    def secrets(self) -> dict[str, Sequence[str]]:
        return {name: value.secrets for name, value in self.values.items() if value.secrets}

    @property
    def settings(self) -> dict[str, Any]:
        return agreed_settings(self.workflow, self.scenario.settings)

    @property
    def meanings(self) -> dict[str, Any]:
        return meanings_by_label(self.scenario)

    @property
    def digest(self) -> str | None:
        """SHA-256 in hex, or None while an input that it must cover is unknown."""
        if self.unknown:
            return None
        scenario = self.scenario
        return approval_digest(
            self.workflow,
            scenario.settings,
            scenario.parties,
            self.public,
            meanings=self.meanings,
            secrets=self.secrets,
            shards=scenario.shards.count if scenario.shards else None,
        )

    def require(self, approved: str) -> None:
        if (digest := self.digest) is None:
            raise ConfigError(
                f"--approve covers the input {self.unknown[0]!r}, which cannot be read here. "
                "Supply it, or preprocess without --approve, which uses no party's data."
            )
        require_approved(approved, digest)
