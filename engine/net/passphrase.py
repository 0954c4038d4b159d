"""The passphrase of this process's key: from the environment, or from whoever may ask for it.

The library never prompts. A program that owns the terminal says how to, with `ask_with`.
"""

import os
from collections.abc import Callable
from pathlib import Path

from engine.errors import ConfigError

VARIABLE = "HUSHRING_PASSPHRASE"
_MAX_BYTES = 1023  # OpenSSL's limit.

_ask: Callable[[Path], str] | None = None
_held: str | None = None


def ask_with(ask: Callable[[Path], str]) -> None:
    """Call `ask` at most once, if a key needs it. The variable is taken out of the environment."""
    global _ask, _held
    _ask, _held = ask, os.environ.pop(VARIABLE, None) or _held


def given() -> str | None:
    """What is known without asking."""
    return os.environ.get(VARIABLE) or _held


def for_key(key: Path) -> bytes:
    global _held
    if given() is None and _ask is not None:
        _held = ""  # An interrupted prompt is not repeated either.
        _held = _ask(key)
    if not (text := given()):
        raise ConfigError(
            f"The key {key} needs its passphrase. Put it in the environment variable {VARIABLE}."
        )
    return encode(text)


def encode(text: str) -> bytes:
    encoded = text.encode(errors="surrogateescape")
    if not 0 < len(encoded) <= _MAX_BYTES:
        raise ConfigError(f"A passphrase must have from 1 to {_MAX_BYTES:,} bytes.")
    return encoded
