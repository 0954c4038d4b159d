"""A party's outcome between the processes of a local run."""

from typing import Any

from engine.files.codec import ProcessCodec
from engine.scenario.formats import Sheet


class OutcomeCodec(ProcessCodec):
    def encode(self, value: Any, depth: int) -> Any:
        if isinstance(value, Sheet):
            return "sheet", value.columns, value.note, value.is_single
        return super().encode(value, depth)

    def decode(self, item: Any) -> Any:
        match item:
            case ("sheet", columns, note, is_single):
                return Sheet(
                    {name: list(cells) for name, cells in columns.items()}, note, is_single
                )
        return super().decode(item)
