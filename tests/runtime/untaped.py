from engine.runtime import tapes


def untape(monkeypatch):
    """For a test that watches the generators. test_tapes.py holds the tapes to their bytes."""
    monkeypatch.setattr(tapes, "OFTEN", float("inf"))
    monkeypatch.setattr(tapes, "SPARE_SECONDS", 0)
