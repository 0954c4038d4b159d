import pytest

from engine.preprocessing.rlwe import slot_triples, triples
from tests.net.cluster import Cluster
from tests.preprocessing.ot.parties import base_keys, connect
from tests.ring.paths import PATHS, use_path


@pytest.fixture(autouse=True)
def only_ot(monkeypatch):
    """Here even large products come from OT."""
    monkeypatch.setattr(triples, "is_cheaper", lambda kind, price: False)
    monkeypatch.setattr(slot_triples, "can_make", lambda kind: False)


@pytest.fixture(params=PATHS)
def path(request):
    with use_path(request.param):
        yield request.param


@pytest.fixture(scope="session")
def keys():
    """Base OTs: the COT sender's, then the receiver's."""
    return base_keys()


@pytest.fixture
async def connection(tmp_path):
    cluster = Cluster(tmp_path)
    yield await connect(cluster)
    await cluster.close()
