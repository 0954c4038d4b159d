"""Runs every coroutine test in this folder on both event loops."""

import asyncio

import pytest
import uvloop

from tests.net.cluster import Cluster


def pytest_asyncio_loop_factories(config, item):
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture
async def cluster(tmp_path):
    """Three parties. Afterwards no task may be left, and no callback may have raised."""
    loop_errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, error: loop_errors.append(error))
    cluster = Cluster(tmp_path)
    yield cluster
    await cluster.close()
    assert not loop_errors
    assert asyncio.all_tasks() == {asyncio.current_task()}
