import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine import devices
from tests.devices.apart import NAMES, write_cluster


@pytest.fixture(scope="module")
def shared_cluster():
    with devices.init(NAMES) as cluster:
        yield cluster


@pytest.fixture
def apart(tmp_path):
    """Run a script as each party, with a connection of its own. Gives each result or error."""

    def run(script, names=NAMES, **settings):
        file, together = write_cluster(tmp_path, names), threading.Barrier(len(names))

        def party(me):
            try:
                with devices.init(file, me=me, wait=20, **settings) as cluster:
                    together.wait()
                    return script(cluster, me)
            except Exception as error:
                return error

        with ThreadPoolExecutor(len(names)) as pool:
            return dict(zip(names, pool.map(party, names), strict=True))

    return run
