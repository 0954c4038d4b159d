"""What a command asks of a scenario's parties: to run it, or to preprocess for later runs."""

from pathlib import Path
from typing import NamedTuple, Protocol


class Progress(Protocol):
    def __call__(self, fraction: float, stage: str = "") -> None:
        """So much is done of a stage such as "Epoch 3 of 20", or else of the whole work."""


class Work(NamedTuple):
    store: Path | None = None
    preprocess_runs: int = 0
    """If not 0, fill the store for so many runs in place of running."""
    out: Path | None = None
    staging: Path | None = None
    """Where the results lie until every party here has succeeded."""
    format: str = "npy"

    @property
    def makes_material(self) -> bool:
        return self.store is None or self.preprocess_runs > 0

    def of(self, party: str) -> "Work":
        """One party's part of a local run, in which `store` holds a store for each."""
        return self._replace(store=self.store and self.store / party)
