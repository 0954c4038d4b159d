"""Runs every coroutine test in this folder on both event loops."""

import asyncio

import pytest
import uvloop

import engine
from tests.runtime.trio import NAMES


def pytest_asyncio_loop_factories(config, item):
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture
async def parties():
    """Three parties. Afterwards no task may be left, and no callback may have raised."""
    loop_errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: loop_errors.append(error))
    async with engine.testing.loopback(NAMES, wait=10) as parties:
        yield parties
    assert not loop_errors
    assert asyncio.all_tasks() == {asyncio.current_task()}
