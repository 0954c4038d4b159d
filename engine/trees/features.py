"""The columns of an array, a DataFrame or a secret table, as blocks of reals with NaN.

Blocks are never joined, since that would share them. What one owner holds it can bin alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.graph.ir import DType
from engine.graph.tracer import Tracer, as_array, holds_secret
from engine.tables.column import column
from engine.tables.design import Variable, observe
from engine.tables.faces import Face, face, series
from engine.tables.intake import is_frame
from engine.tables.libraries import pandas
from engine.tables.reductions import withheld


class Block(NamedTuple):
    values: Any
    """Of shape (columns, rows)."""
    is_binary: bool = False
    """Whether they are known to be 0, 1 or NaN, and so need no quantiles."""
    names: tuple[str, ...] = ()

    def where(self, counts: Any) -> "Block":
        """NaN in the other rows. That drops their faults too."""
        return self._replace(values=np.where(counts, self.values, np.nan))


class Features(NamedTuple):
    blocks: list[Block]
    valid: Any
    """Which rows pass a table's filter."""
    target: Any
    """y if it was given, with NaN in the other rows."""

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]


def features_of(X: Any, **target: Any) -> Features:
    """With the keyword `y`, that is lined up with X."""
    if isinstance(X, Face) or is_frame(X):
        (variables, *given), valid, _ = observe(X=X, **target)
        blocks = [*map(_block, variables)]
    else:
        blocks = [Block(piece.T) for piece in _matrices(X)]
        (_, *given), valid, _ = observe(X=blocks[0].values[0], **target)
    if any(not holds_secret(x.values) and np.isinf(x.values).any() for x in blocks):
        raise ValueError("a feature is infinite. Clip it, or make it NaN")
    features = Features(blocks, valid, _target(given[0], valid) if given else None)
    if len(set(features.names)) < len(features.names):
        raise ValueError(f"the columns need distinct names, not {features.names}")
    return features


def without_small_groups(x: Any) -> Any:
    """A threshold or a leaf may be one row's cell, so a small group's must count as missing."""
    return face(x.FORM, x.relation.map(withheld)) if isinstance(x, Face) else x


def beside(X: Any, values: Any) -> Any:
    """A value for each row of X: a column of it if it is a table."""
    if isinstance(X, Face):
        return series(X.relation, None, column(values).after(*X.relation.columns.values()))
    return pandas().Series(values, X.index) if is_frame(X) and not holds_secret(values) else values


def _target(variables: Sequence[Variable], valid: Any) -> Any:
    y, *others = variables
    if others or y.categories or y.values.ndim != 1:
        raise TypeError('y must be one column of numbers or booleans, such as t["y"] == "yes"')
    if not holds_secret(y.values) and np.isinf(y.values).any():
        raise ValueError("y has an infinite value. Clip it, or make it NaN")
    return np.where(valid, _with_nan(y, y.values), np.nan)


def _block(x: Variable) -> Block:
    """Categories become a column each, as in `pd.get_dummies`."""
    if not x.categories:
        return Block(_with_nan(x, x.values)[None], x.values.dtype == bool, (str(x.label),))
    dummies = x.values == np.arange(len(x.categories))[:, None]
    return Block(_with_nan(x, dummies), True, tuple(f"{x.label}={k}" for k in x.categories))


def _with_nan(x: Variable, values: Any) -> Any:
    return _reals(values) if x.missing is None else np.where(x.missing, np.nan, values)


def _matrices(x: Any) -> list[Any]:
    is_list = isinstance(x, list | tuple) and all(getattr(part, "ndim", 0) == 2 for part in x)
    parts = [_reals(part) for part in (x if is_list else [x])]
    shapes = [part.shape for part in parts]
    if {len(shape) for shape in shapes} != {2} or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(
            "the features must be a matrix with a row for each case, or a list of such matrices "
            f"with the same rows, not of shape {' and '.join(map(str, shapes)) or (0,)}"
        )
    if pieces := [piece for part in parts for piece in _side_by_side(part) if piece.shape[1]]:
        return pieces
    raise ValueError("the features have no columns")


def _side_by_side(x: Any) -> Sequence[Any]:
    """The matrices that were joined to make x, even if rows were picked from it since."""
    if not isinstance(x, Tracer) or (node := x.read().node) is None:
        return [x]
    operands = [Tracer(value) for value in x.read().operands]
    if node.op == "concatenate" and node.attrs["axis"] == 1:
        return [piece for operand in operands for piece in _side_by_side(operand)]
    if len(operands) != 1 or operands[0].shape[1:] != x.shape[1:]:
        return [x]
    pieces = _side_by_side(operands[0])
    if node.op in ("cast", "reshape"):
        return [_reals(piece) for piece in pieces]
    if node.op == "take" and node.attrs["axis"] == 0:
        return [piece[np.asarray(node.attrs["indices"])] for piece in pieces]
    if node.op == "slice" and node.attrs["ranges"][1][2] == 1:
        start, count, step = node.attrs["ranges"][0]
        return [piece[start::step][:count] for piece in pieces]
    return [x]


def _reals(x: Any) -> Any:
    return as_array(x, DType.REAL)
