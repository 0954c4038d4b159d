"""Ferret, the silent OT extension of Yang, Weng, Lan, Zhang and Wang (CCS 2020).

Punctured trees give COTs with one set choice bit a tree: the noise. Both ends then XOR ten COTs of
a secret table into each, at public random places. The results are still COTs, and their choice bits
are a sparse code plus noise, which looks uniform if LPN (learning parity with noise) holds.

One iteration spends a reserve of COTs, on the table and on the trees' levels. Its last trees become
the next reserve, and are never handed out. Trees are grown only when they are wanted, so memory
stays small, and a job that stops early merely shows fewer samples of the LPN problem.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from engine.preprocessing.ot import trees
from engine.preprocessing.ot.messages import derive, receive, send
from engine.preprocessing.ot.pads import Hasher
from engine.protocols.primitive import Rounds
from engine.ring import blocks
from engine.ring.kernels import WORD, Array


class LpnParameters(NamedTuple):
    """Security rests on these three together. Never add trees or height to the same table."""

    trees: int
    height: int
    table: int

    @property
    def reserve(self) -> int:
        return self.table + self.trees * self.height

    @property
    def kept_trees(self) -> int:
        return self.trees_for(self.reserve)

    @property
    def given_trees(self) -> int:
        return self.trees - self.kept_trees

    @property
    def tree_bytes(self) -> int:
        return 16 * (2 * self.height + 1)

    def trees_for(self, count: int) -> int:
        return -(-count >> self.height)

    def traffic(self, count: int) -> int:
        """For so many COTs, once there is a first reserve."""
        given = self.trees_for(count)
        renewals = max(given - 1, 0) // self.given_trees
        return (given + renewals * self.kept_trees) * self.tree_bytes


# emp-ot's sets b10 and b11, with tables twice as large. With ten entries a row, many rows lie
# wholly within a small part of the table, and an attack needs only those to be free of noise.
# CONTRIBUTING.md gives the estimates.
SMALL = LpnParameters(trees=850, height=10, table=1 << 17)
LARGE = LpnParameters(trees=1170, height=11, table=1 << 18)


class _Run(NamedTuple):
    """Trees that are grown together, within one iteration."""

    first: int
    leaves: Array


class Ferret:
    """One end of the extension. Only the sender has a delta."""

    def __init__(
        self,
        peer: int,
        parameters: LpnParameters,
        reserve: Array,
        nonce: bytes,
        delta: Array | None,
    ) -> None:
        self.parameters = parameters
        self._peer = peer
        self._reserve = reserve
        self._nonce = nonce
        self._delta = delta
        self._hasher = Hasher(derive(nonce, "levels"), delta)
        self._next_tree = 0
        self._runs_grown = 0

    def extend(self, out: Array) -> Rounds[int]:
        """Fill whole trees' worth of blocks with COTs, and return the size of the one flight."""
        runs = list(self._plan(out.reshape(-1, 1 << self.parameters.height, 2)))
        sizes = [len(run.leaves) for run in runs]
        nbytes, messages = sum(sizes) * self.parameters.tree_bytes, []
        if self._delta is None:
            data = yield from receive(self._peer, nbytes)
            messages = np.split(data.view(WORD).reshape(sum(sizes), -1, 2), np.cumsum(sizes))
        for i, run in enumerate(runs):
            self._runs_grown += 1
            salts = derive(self._nonce, "trees", self._runs_grown, size=32)
            pads, choices = self._level_transfers(run)
            if self._delta is None:
                trees.regrow(salts, run.leaves, pads[0], choices, messages[i])
            else:
                messages.append(trees.grow(salts, run.leaves, pads, self._delta))
            self._encode(run)
        if self._delta is not None:
            yield from send(self._peer, np.concatenate(messages))
        return nbytes

    def _plan(self, leaves: Array) -> Iterator[_Run]:
        given, kept = self.parameters.given_trees, self.parameters.kept_trees
        while len(leaves):
            if self._next_tree == given:
                yield _Run(given, blocks.empty(kept, leaves.shape[1]))
                self._next_tree = 0
            count = min(len(leaves), given - self._next_tree)
            yield _Run(self._next_tree, leaves[:count])
            self._next_tree += count
            leaves = leaves[count:]

    def _level_transfers(self, run: _Run) -> tuple[Array, Array]:
        """The pads and choice bits of the COTs that lie after the table, one for each level."""
        count, height = len(run.leaves), self.parameters.height
        cots = self._reserve[self.parameters.table + run.first * height :][: count * height]
        pads = self._hasher.pads(cots, 16).view(WORD).reshape(-1, count, height, 2)
        return pads, (cots[:, 0] & 1).astype(np.intp).reshape(count, height)

    def _encode(self, run: _Run) -> None:
        seed = derive(self._nonce, "code", self._runs_grown)
        blocks.add_code(seed, run.leaves, self._reserve[: self.parameters.table])
        if run.first == self.parameters.given_trees:
            self._reserve = run.leaves.reshape(-1, 2)
