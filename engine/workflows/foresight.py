"""A run's cost depends on the marks and ranges of its Secrets, which earlier runs may make.

Until then, the port that a Secret will leave by says all that is public of it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from engine.api.plan import Plan
from engine.compiler.compile import program_of, schedule_of
from engine.compiler.target import Target
from engine.graph.inputs import SHARED
from engine.runtime.roster import TargetFor
from engine.runtime.variants import Foreseen, fitted


class Runs(NamedTuple):
    """Of one plan, on Secrets that are alike."""

    plan: Plan
    secrets: Mapping[int, Any]
    """By position, a Secret or what is foreseen of it, for those that are known."""
    times: int = 1

    def outputs(self, target_for: TargetFor) -> list[Foreseen]:
        target = self.variant(target_for)
        return [
            Foreseen(
                target.format, port.range, frozenset(port.registers) - {"value"}, port.computed
            )
            for port in schedule_of(self.plan, target).outputs
        ]

    def variant(self, target_for: TargetFor) -> Target:
        program = program_of(self.plan)
        return fitted(target_for(program), program, self.secrets)

    @property
    def arguments(self) -> Any:
        """As `Plan.cost` and `Party.preprocess` take their `secrets`."""
        program = program_of(self.plan)
        leaves = [
            self.secrets.get(at, ...) if spec.owner == SHARED else None
            for at, spec in enumerate(program.specs)
        ]
        return program.argument_structure.build(leaves)
