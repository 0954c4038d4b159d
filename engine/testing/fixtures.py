"""The pytest plugin. It needs no particular asyncio plugin, since the test enters the context."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pytest

from engine.testing.harness import loopback


@pytest.fixture(name="loopback")
def loopback_fixture() -> Callable[..., Any]:
    """`engine.testing.loopback`, with a `wait` short enough that a stuck test fails soon."""
    return partial(loopback, wait=30)
