"""The optional libraries that models need."""

from importlib import import_module
from typing import Any

from engine.errors import ConfigError, needs_extra


def extra(name: str, part_of: str | None = None) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(f"{needs_extra('This', part_of or name)} ({error})") from None
