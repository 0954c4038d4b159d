"""The operands of primitives that take anything but one sharing. See `Primitive.sample`."""

from math import prod
from typing import Any

from engine.protocols.bilinear import Bilinear
from engine.protocols.primitive import OperandType, Sample

_LONGEST = 128


def owned(width: int, **options: Any) -> Sample:
    return Sample([OperandType(width, holder=options["owner"])], options)


def raw_product(width: int, **options: Any) -> Sample:
    return Sample([OperandType(width, raw=True)], options)


def bit(width: int) -> Sample:
    return Sample([OperandType(1)], {})


def two_bits(width: int) -> Sample:
    return Sample([OperandType(1), OperandType(1)], {})


def digits(width: int, digits: int) -> Sample:
    return Sample([OperandType(1)] * digits, {"digits": digits})


def one_hot(width: int, **options: Any) -> Sample:
    return Sample([OperandType(len(options["exponents"]))], options)


def bit_and_word(width: int) -> Sample:
    return Sample([OperandType(1), OperandType(width)], {})


def residue(width: int, owner: int | None) -> Sample:
    return Sample([OperandType(width, holder=owner, raw=True)], {"owner": owner})


def residues(width: int, holders: tuple[int | None, int | None]) -> Sample:
    return Sample([OperandType(width, holder=holder) for holder in holders], {"holders": holders})


def table(width: int, length: int, columns: int, **options: Any) -> Sample:
    """Traffic is the same for each row."""
    return Sample([OperandType(width, (2, columns))], {"length": 2, "columns": columns, **options})


def factors(width: int, form: Bilinear, holders: tuple[int | None, int | None]) -> Sample:
    """A column times a row, whose sizes are about in the ratio of the real operands'."""
    sizes = [prod(shape) for shape in form.shapes[:2]]
    m, p = (-(-size * _LONGEST // max(_LONGEST, *sizes)) for size in sizes)
    operands = [OperandType(width, (m, 1), holders[0]), OperandType(width, (1, p), holders[1])]
    return Sample(operands, {"form": Bilinear((m, 1, p)), "holders": holders})
