import pytest

from tests.net.cluster import Cluster
from tests.preprocessing.ot.parties import connect


@pytest.fixture
async def connection(tmp_path):
    cluster = Cluster(tmp_path)
    yield await connect(cluster)
    await cluster.close()
