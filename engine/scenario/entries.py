"""The entries of a scenario's inputs and model, and what they mean for a plan."""

from datetime import date
from typing import Annotated, Any, Literal, Self

import webencodings
from pydantic import Field, NonNegativeInt, ValidationInfo, model_validator

from engine.config.entry import Entry, Unfit, listed, party_or

# As in engine.graph.inputs, which a local run's parent would wait for numpy to import.
PUBLIC = "public"
SHARED = "shared"

_USUAL_DATES = ("1900-01-01", "2199-12-31")

_Pair = Annotated[list[int | float], Field(min_length=2, max_length=2)]
_Ends = Annotated[list[int | float | str], Field(min_length=2, max_length=2)]
_RANGE = "[low, high], or a list of one such pair for each column"


class Typed(Entry):
    """What the cells of an input, or of one column of a join, hold."""

    dtype: Literal["real", "float32", "integer", "boolean", "date"] = Field(
        "real", description="date, real, float32, integer or boolean"
    )
    range: _Ends | list[_Ends] | None = Field(None, description=_RANGE)
    missing: bool = Field(False, description="true or false")
    categories: list[str] | None = Field(
        None, min_length=1, description="a list of names, each in quotes if it is a number"
    )

    @property
    def cell_dtype(self) -> Literal["real", "integer", "boolean", "date"]:
        """What a file's cells are read as."""
        return "real" if self.dtype == "float32" else self.dtype

    @property
    def plan_dtype(self) -> str:
        if self.categories or self.dtype == "date":
            return "real" if self.missing else "integer"
        return self.dtype

    @property
    def plan_range(self) -> list[list[float]] | None:
        """Pairs of numbers. An end that is no date raises ValueError."""
        if self.categories:
            return [[0, len(self.categories) - 1]]
        given: Any = self.range or (_USUAL_DATES if self.dtype == "date" else None)
        if given is None:
            return None
        pairs = given if isinstance(given[0], list) else [given]
        return [[days(end) if isinstance(end, str) else end for end in pair] for pair in pairs]

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        if info.context and (fault := _fault(self)):
            raise Unfit(f"`{fault[0]}` of {info.context['name']} {fault[1]}.", fault[0])
        return self


class ColumnEntry(Typed):
    header: str | None = Field(None, description="one name, in quotes if it is a number")


class _Dialect(Entry):
    """How to read a file, as in `engine.files.read.Dialect`, which imports numpy."""

    decimal: Literal[".", ","] | None = Field(None, description='"." or ","')
    dates: Literal["dmy", "mdy"] | None = Field(None, description="dmy or mdy")
    sheet: str | None = Field(None, description="one name, in quotes if it is a number")
    array: str | None = Field(None, description="one name, in quotes if it is a number")
    encoding: str | None = Field(None, description="a name such as windows-1252")
    delimiter: Literal[",", ";", "\t", "|", " "] | None = Field(
        None, description='",", ";", "\\t", "|" or " "'
    )
    quotes: bool | None = Field(None, description="true or false")
    header_row: NonNegativeInt | None = Field(None, description="a row's number, or 0 for none")
    row_names: bool | None = Field(None, description="true or false")
    empty_rows: Literal["skip", "data"] | None = Field(None, description="skip or data")
    totals: Literal["skip", "data"] | None = Field(None, description="skip or data")
    ids: Literal["numbers", "text"] | None = Field(None, description="numbers or text")
    na: Literal["missing", "text"] | None = Field(None, description="missing or text")
    first_year: int | None = Field(None, ge=1, le=9900, description="a year, as in 1950")

    @model_validator(mode="after")
    def _known_encoding(self) -> Self:
        name = self.encoding
        if name is not None and not (name.isascii() and webencodings.lookup(name)):
            examples = "utf-8, utf-16le, windows-1252, windows-1250, gbk or shift_jis"
            raise Unfit(f"`encoding` must be a name such as {examples}.", "encoding")
        return self


DIALECT_KEYS = tuple(_Dialect.model_fields)


class _Source(_Dialect, Typed):
    owner: Annotated[str, party_or(PUBLIC, SHARED)] = Field(
        description="a party's name, public or shared"
    )
    file: str | None = Field(None, min_length=1, description="the path of a file")


class InputEntry(_Source):
    usage = "Write {name} as {{owner: PARTY, file: FILE}}."

    value: Any = Field(None, repr=False)
    column: str | None = Field(None, description="one name, in quotes if it is a number")
    columns: list[str] | None = Field(None, min_length=1, description="a list of names")
    shape: list[NonNegativeInt] | None = Field(None, description="a list of sizes, as in [100, 3]")
    start: str | None = Field(None, min_length=1, description="FILE.py:FUNCTION, or a plan file")

    @model_validator(mode="before")
    @classmethod
    def _whole_numbers(cls, given: dict[str, Any]) -> dict[str, Any]:
        if any(key[:1].isdigit() for key in given):  # {value: 1,200} has a key "200".
            raise Unfit("Write numbers without commas, as in 1200.5.")
        return given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = self.model_fields_set
        for first, second in ("file", "value"), ("column", "columns"):
            if {first, second} <= given:
                raise Unfit(f"Give `{first}` or `{second}`, not both.", second)
        if self.start and self.owner != SHARED:
            raise Unfit("Only a shared input has a `start`.", "start")
        if self.start and self.array:
            raise Unfit("Give `start` or `array`, not both.", "array")
        for key in sorted(given & {"value", "column", "columns", *DIALECT_KEYS} - {"array"}):
            if self.owner == SHARED:
                raise Unfit(f"A shared input is a saved Secret, and takes no `{key}`.", key)
        return self


class TableColumn(Entry):
    """One column of a `table`, with the keys of `engine.tables.Input`, which checks them."""

    dtype: Literal["real", "float32", "integer", "boolean", "date", "timestamp", "text"] = Field(
        "real", description="real, float32, integer, boolean, date, timestamp or text"
    )
    range: _Ends | None = Field(None, description="[low, high]")
    missing: bool = Field(False, description="true or false")
    nullable: bool = Field(False, description="true or false")
    categories: list[str] | list[int] | None = Field(None, description="a list of names")
    ordered: bool = Field(False, description="true or false")
    header: str | None = Field(None, description="one name, in quotes if it is a number")


class TableEntry(InputEntry):
    """A secret table, whose shape is [rows]."""

    usage = "Write {name} as {{owner: PARTY, file: FILE, table: [COLUMN, ...]}}."

    table: list[str] | dict[str, Any] = Field(
        min_length=1, description="a list of names, or a mapping as in {age: {dtype: integer}}"
    )
    """Once it is read, a `TableColumn` by name."""
    rows: int | None = Field(None, ge=1, description="the most rows that it may have")

    @model_validator(mode="after")
    def _only_a_table(self) -> Self:
        for key in sorted(
            self.model_fields_set - {"owner", "file", "table", "rows", *DIALECT_KEYS}
        ):
            hint = "Its `rows` says how long it is." if key == "shape" else "Describe each column."
            raise Unfit(f"A table takes no `{key}`. {hint}", key)
        if self.owner in (PUBLIC, SHARED):
            raise Unfit(
                "A table belongs to a party. One that was kept shared needs no `table`.", "owner"
            )
        if len({*self.table}) < len(self.table):
            raise Unfit("`table` names a column twice.", "table")
        return self


class SideEntry(_Source):
    """One table of a join, as it is written."""

    owner: Annotated[str, party_or()] = Field(description="a party's name")
    key: str | Annotated[list[str], Field(min_length=1)] = Field(
        description="a column's name, or a list of names"
    )
    columns: list[str] | dict[str, dict[str, Any] | None] | None = Field(
        None, description="a list of names, or a mapping as in {age: {dtype: integer}}"
    )
    repeats: bool = Field(False, description="true or false")
    shape: NonNegativeInt | Annotated[list[NonNegativeInt], Field(min_length=1, max_length=1)] = (
        Field(0, description="its number of rows")
    )


class Side(InputEntry):
    """One table of a join, as the input `JOIN.LABEL` of its owner, whose shape is [rows]."""

    join: str
    label: str
    position: int
    key: list[str]
    repeats: bool = False
    table: dict[str, ColumnEntry]
    """The columns by the names that the program knows, with the side's defaults filled in."""


class GenerateEntry(Entry):
    usage = "Write it as {{max_new_tokens: 8}}."

    max_new_tokens: int = Field(20, description="a whole number")
    do_sample: bool = Field(False, description="true or false")
    temperature: float = Field(1.0, description="a number")
    top_k: int | None = Field(50, description="a whole number")
    top_p: float = Field(1.0, description="a number")


class ModelEntry(Entry):
    usage = "Write the model as {{file: FILE.onnx, owner: PARTY}}."

    file: str = Field(min_length=1, description="the path of an ONNX file, or of a language model")
    owner: Annotated[str, party_or()] = Field(
        description="the name of the party that has the weights"
    )
    skeleton: str | None = Field(None, min_length=1, description="the path of a skeleton")
    range: _Pair | None = Field(None, description="[low, high]")
    generate: GenerateEntry | None = None


def days(text: str) -> int:
    """Since 1970-01-01, which is how a plan holds a date."""
    return (date.fromisoformat(text.strip()) - date(1970, 1, 1)).days


def _fault(entry: Typed) -> tuple[str, str] | None:
    if entry.categories:
        if entry.range or ("dtype" in entry.model_fields_set and entry.dtype != "integer"):
            return "categories", "settle its `dtype` and `range`. Leave those out"
        names = {name.strip() for name in entry.categories}
        if "" in names or len(names) < len(entry.categories):
            return "categories", "must all differ, and none be empty"
    if entry.dtype == "date":
        try:
            _ = entry.plan_range
        except ValueError:
            return "range", "must be dates, as in [2020-01-01, 2029-12-31]"
    elif any(isinstance(end, str) for part in entry.range or [] for end in listed(part)):
        return "range", f"must be {_RANGE}. Only with `dtype: date` may those be dates"
    return None
