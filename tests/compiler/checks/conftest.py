import numpy as np
import pytest

from engine.runtime import running


@pytest.fixture
def opened(monkeypatch):
    """By party, its latest job's output registers: for each output, its shares by name."""
    seen, give = {}, running.give_outputs

    def watch(program, schedule, registers, target, me, job):
        unread, seen[me] = iter(registers), []
        for port in schedule.outputs:
            seen[me].append((port, {name: next(unread) for name in port.registers}))
        return give(program, schedule, registers, target, me, job)

    monkeypatch.setattr(running, "give_outputs", watch)
    with np.errstate(all="ignore"):
        yield seen
