"""pandas, which tables need only to take and give DataFrames, and to read constant times."""

from importlib import import_module
from typing import Any

from engine.errors import ConfigError, needs_extra


def pandas() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise ConfigError(needs_extra("A table", "tables")) from None
