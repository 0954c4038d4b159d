import pytest

from engine.config.cores import threads_for
from engine.config.settings import Settings
from engine.config.throwaway import cluster_from


def threads(hosts, **settings):
    contacts = [(str(n), host and (host, 9000 + n), b"") for n, host in enumerate(hosts)]
    return threads_for(cluster_from(contacts, Settings.resolve(settings, len(hosts))), "0")


@pytest.mark.parametrize(
    ("hosts", "expected"),
    [
        (["a.example", "b.example", "192.0.2.1"], 12),
        (["a.example", "A.example", "c.example"], 6),
        (["127.0.0.1", "::1", "localhost"], 4),
        ([None, "127.0.0.1", "127.0.0.1"], 4),
        (["127.0.0.1", None, "127.0.0.1"], 4),
        (["127.0.0.1", None], 6),
        (["a.example", None], 12),
        ([None, "b.example"], 12),
    ],
)
def test_the_cores_are_divided_among_this_machines_parties(hosts, expected, monkeypatch):
    monkeypatch.setattr("engine.config.cores.usable_cores", lambda: 12)
    assert threads(hosts) == expected
    assert threads(hosts, threads=5) == 5
    monkeypatch.setattr("engine.config.cores.usable_cores", lambda: 1)
    assert threads(hosts) == 1
