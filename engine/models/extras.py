"""The optional libraries that models need."""

from importlib import import_module
from typing import Any

from engine.errors import ConfigError


def extra(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ConfigError(
            f"This needs the extra {name!r}: pip install 'hushring[{name}]' ({error})."
        ) from None
