"""Record what each party sees of a job."""

import asyncio
from collections import defaultdict
from math import prod

import numpy as np

import engine
from engine.compiler import schedule
from engine.net.channel import Channel
from engine.net.frames import pack_message
from engine.net.link import Link
from engine.protocols.primitive import Context
from engine.ring.planes import BitPlanes, slice_bits
from engine.runtime import executor
from engine.runtime.calls import CallRun
from engine.runtime.execution import Execution
from engine.runtime.jobs.job import Job
from tests.runtime.untaped import untape

ROSTERS = {
    "3pc": ["alice", "bob", "carol"],
    "2pc": ["alice", "bob"],
    "2pc-dealer": ["alice", "bob"],
}


class Cluster:
    """Runs jobs, all under one name, and keeps what each party saw of the last one."""

    def __init__(self, parties, monkeypatch):
        self.parties, self.names = parties, list(parties)
        ends = {}
        untape(monkeypatch)
        # A view is lined up by element. test_randomness.py holds strips to masks of their own.
        monkeypatch.setattr(schedule, "STRIP_BYTES", 32 * schedule.SLICE)

        def after(owner, name, note):
            original = getattr(owner, name)

            def noting(*arguments):
                result = original(*arguments)
                note(result, *arguments)
                return result

            monkeypatch.setattr(owner, name, noting)

        def joined(_, job):
            ends.update({channel: (job.me, peer) for peer, channel in job.channels.items()})

        def read(_, channel, size):
            if channel in ends:
                me, peer = ends[channel]
                self.sizes[me].append((peer, size))

        def posted(_, link, message):
            if message.get("type") in ("join", "done", "leave"):
                numbers = dict.fromkeys(["number", "offline"])  # They only count jobs.
                self.control[link].append((message["type"], len(pack_message(message | numbers))))

        def resumed(_, run, generator, received, *rest):
            self.views[run._execution.job.me] += received or []

        def sent(_, execution, step, exchange):
            # Shares that a party has worked out are no linear function of the rest of its view.
            self.views[execution.job.me] += [value for _, value in exchange.send]

        def computed(run, share):
            self.computed[run._execution.job.me] += share.parts if share else ()

        after(executor._BlockRun, "_apply", lambda share, run, *_: computed(run, share))
        after(CallRun, "_keep", lambda _, run, share, rows: computed(run, share))
        after(Execution, "post", sent)
        after(Job, "_derive_keys", joined)
        after(Channel, "read", read)
        after(Link, "post", posted)
        after(CallRun, "_resume", resumed)
        after(Context, "_draw", lambda mask, ctx, *_: self.views[ctx.me].append(mask))
        after(Context, "take", lambda material, ctx, *_: self.views[ctx.me].extend(material))

    async def run(self, plan, x, y):
        self.sizes, self.control, self.views, self.computed = (defaultdict(list) for _ in range(4))
        given = {"alice": {"x": x}, "bob": {"y": y}}
        runs = [party.run(plan, given.get(name), "same") for name, party in self.parties.items()]
        results = await asyncio.gather(*runs, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException) and not isinstance(result, engine.RangeError):
                raise result
        return results

    def received(self, me):
        return sum(size for _, size in self.sizes[me])


def plan_of(function, shape, outputs, range=None):
    x, y = (engine.Input(name, shape, range=range, missing=True) for name in ("alice", "bob"))
    return engine.trace(function, {"x": x, "y": y}, outputs)


def loops(step):
    def function(x, y):
        def outer(carry, _):
            return engine.scan(lambda z, _: (step(z, y), None), carry, length=2)[0], None

        return engine.scan(outer, x, length=2)[0]

    return function


def planes_of(view, count):
    """A row for each bit of each element's view. Of a ring element it is the lowest bit, in which
    a linear relation over the ring is one over GF(2)."""
    rows = []
    for value in view:
        if not isinstance(value, BitPlanes):
            if not prod(value.shape):
                continue
            value = value.reshape((value.shape[0], prod(value.shape[1:])))
            rows += [slice_bits(value[:, i]).data[0] for i in range(value.shape[1])]
        else:
            rows.append(value.data)
    planes = np.concatenate([row.reshape(-1, count // 8) for row in rows])
    return planes[planes.any(axis=1) & (~planes).any(axis=1)]
