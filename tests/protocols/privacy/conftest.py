import pytest

import engine
from tests.protocols.privacy.watching import ROSTERS, Cluster


@pytest.fixture(params=ROSTERS)
async def cluster(request, monkeypatch):
    async with engine.testing.loopback(
        ROSTERS[request.param], protocol=request.param, ring=64
    ) as p:
        yield Cluster(p, monkeypatch)
