"""The columns of an array, a DataFrame or a secret table, as blocks of reals with NaN.

Blocks are never joined, since that would share them. What one owner holds it can bin alone.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from engine.graph.ir import DType
from engine.graph.tracer import Tracer, as_array, holds_secret
from engine.tables import types
from engine.tables.column import Column, column
from engine.tables.faces import Face, column_for, series
from engine.tables.intake import is_frame
from engine.tables.libraries import pandas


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
    """Which rows count."""
    target: Callable[[Any], Any]
    """y, lined up with these rows."""
    result: Callable[[Any], Any]
    """A value for each row, in the form that goes with the features'."""

    @property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]


def features_of(x: Any) -> Features:
    read = _of_table if isinstance(x, Face) else _of_frame if is_frame(x) else _of_arrays
    features = read(x)
    blocks = [block for block in features.blocks if len(block.values)]
    if not blocks:
        raise ValueError("the features have no columns")
    if len(set(features.names)) < len(features.names):
        raise ValueError(f"the columns need distinct names, not {features.names}")
    return features._replace(blocks=blocks)


def _of_table(table: Face) -> Features:
    relation = table.relation
    valid = relation.rows.valid

    def numbers(x: Column) -> Any:
        values = _reals(np.where(valid, x.numbers, 0))
        is_fine = x.type in (types.TIMESTAMP, types.DURATION)
        return values / types.DAY if is_fine else values

    def target(y: Any) -> Any:
        if not isinstance(y, Face):
            raise TypeError("with a secret table, y must be a column of one")
        if not (found := column_for(relation, y)).type.is_number:
            raise TypeError(
                f'y must be numbers or booleans, as in t["y"] == "yes", not {found.type}'
            )
        return numbers(found)

    def result(values: Any) -> Any:
        return series(relation, None, column(values).after(*relation.columns.values()))

    blocks = [_block(label, x.type, numbers(x)) for label, x in relation.columns.items()]
    return Features(blocks, valid, target, result)


def _of_frame(frame: Any) -> Features:
    pd = pandas()
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TypeError("a plain table must be pandas'. Call its to_pandas()")
    frame = pd.DataFrame(frame)

    def block(label: Any, x: Any) -> Block:
        if isinstance(x.dtype, pd.CategoricalDtype):
            order = types.ORDERED if x.cat.ordered else ""
            kind = types.Type(types.CATEGORIES, tuple(x.cat.categories), order)
            return _block(label, kind, _reals(x.cat.codes.where(x.notna())))
        if x.dtype.kind == "M" or pd.api.types.infer_dtype(x) == "date":
            x = pd.to_datetime(x, utc=True) - pd.Timestamp(0, tz="UTC")
        if x.dtype.kind == "m":
            x = x / pd.Timedelta(days=1)
        if x.dtype.kind not in "biuf":
            raise _no_numbers(label)
        return _block(label, types.BOOLEAN if x.dtype.kind == "b" else types.REAL, _reals(x))

    def target(y: Any) -> Any:
        is_apart = isinstance(y, pd.Series) and not y.index.equals(frame.index)
        return _reals(y.reindex(frame.index) if is_apart else y)

    def result(values: Any) -> Any:
        return values if holds_secret(values) else pd.Series(values, frame.index)

    blocks = [block(label, x) for label, x in frame.items()]
    return Features(blocks, np.ones(len(frame), bool), target, result)


def _block(label: Any, kind: types.Type, values: Any) -> Block:
    """Categories without an order become a column each, as in `pd.get_dummies`."""
    if kind == types.TEXT:
        raise _no_numbers(label)
    if kind.name != types.CATEGORIES or kind.detail == types.ORDERED:
        return Block(values[None], kind == types.BOOLEAN, (str(label),))
    dummies = np.where(np.isnan(values), np.nan, values == np.arange(len(kind.categories))[:, None])
    return Block(dummies, True, tuple(f"{label}={name}" for name in kind.categories))


def _no_numbers(label: Any) -> TypeError:
    return TypeError(f"column {label!r} is text. Leave it out, or declare its categories")


def _of_arrays(x: Any) -> Features:
    is_list = isinstance(x, list | tuple) and all(getattr(part, "ndim", 0) == 2 for part in x)
    parts = [_reals(part) for part in (x if is_list else [x])]
    shapes = [part.shape for part in parts]
    if {len(shape) for shape in shapes} != {2} or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(
            "the features must be a matrix with a row for each case, or a list of such matrices "
            f"with the same rows, not of shape {' and '.join(map(str, shapes)) or (0,)}"
        )
    blocks = [Block(piece.T) for part in parts for piece in _side_by_side(part)]
    return Features(blocks, np.ones(shapes[0][0], bool), _reals, lambda values: values)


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
    if isinstance(x, Face):
        raise TypeError("a secret table's column goes with a secret table, and not with an array")
    values = as_array(x.to_numpy(float, na_value=np.nan) if is_frame(x) else x, DType.REAL)
    if not holds_secret(values) and np.isinf(values).any():
        raise ValueError("the data has an infinite value. Clip it, or make it NaN")
    return values
