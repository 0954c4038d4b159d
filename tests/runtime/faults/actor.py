"""One process of a drill: a party or the dealer. It says when it reaches the drill's point."""

import asyncio
import logging
import threading
import time

import numpy as np

import engine
from engine.compiler import compile as compiler
from engine.config.cluster import load_cluster
from engine.net import mesh
from engine.preprocessing.dealer import dealing, server
from engine.runtime import execution, executor, running, session

LONG_WORK = {
    "encoding": (running, "take_inputs"),
    "compiling": (compiler, "compile_program"),
    "kernel": (executor, "part_by_part"),
}


def make_plan(size, factor=2):
    inputs = {"x": engine.Input("alice", (size,), int, range=(0, 9))}
    inputs["y"] = engine.Input("bob", (), int, range=(0, 9))
    inputs["bar"] = engine.Input(engine.PUBLIC, (), int, range=(0, 9))
    return engine.trace(
        lambda x, y, bar: (factor * x).sum() > y + bar, inputs=inputs, outputs="alice"
    )


class Actor(logging.Handler):
    def __init__(self, me, drill, config, directory, pipe):
        super().__init__()
        self.me, self.drill, self.config, self.pipe = me, drill, config, pipe
        self.store = directory / me if drill.point == "preprocessing" else None
        self.differs = drill.point if drill.fault == "mismatch" and me == "bob" else None
        self.reached = False

    def emit(self, record):
        self.tell("log", record.getMessage())

    def tell(self, kind, *body):
        with self.lock:
            self.pipe.send((kind, time.monotonic(), *body))

    def reach(self, point):
        """The first time, wait for the drill to strike, so that it cannot come too late."""
        if point == self.drill.point and self.me == self.drill.cue and not self.reached:
            self.reached = True
            self.tell("point")
            self.pipe.recv()

    async def act(self):
        logging.getLogger("engine").addHandler(self)
        if self.me == "dealer":
            await self.deal()
        if self.drill.point in LONG_WORK and self.me == "alice":
            self.prolong(*LONG_WORK[self.drill.point])
        if self.drill.point == "forming":
            self.cue_on_first_link()
        if self.differs == "release":
            session.RELEASE = "0.0.1"
        for _ in range(2 if self.drill.fault == "restart" else 1):
            try:
                await self.take_part()
                return
            except engine.Error as error:
                self.tell("end", type(error).__name__, getattr(error, "peer", None), str(error))

    def prolong(self, module, name):
        """Stand in for work that takes long, without using up the processor."""
        work = getattr(module, name)

        def slowly(*arguments):
            if threading.current_thread() is not threading.main_thread() and not self.reached:
                self.reach(self.drill.point)
                time.sleep(self.drill.timeout + 1 if self.drill.fault == "nothing" else 60)
            return work(*arguments)

        setattr(module, name, slowly)
        execution.HEAVY = 1000  # So that a small kernel counts as a long one.

    def cue_on_first_link(self):
        """Any sooner, and the victim would be a party that never started."""
        join = mesh._Formation._join

        async def on_cue(formation, link):
            if joined := await join(formation, link):
                self.reach("forming")
            return joined

        mesh._Formation._join = on_cue

    async def deal(self):
        correction = dealing.correction

        def on_cue(*arguments):
            self.reach(self.drill.point)
            return correction(*arguments)

        dealing.correction = on_cue
        cluster = load_cluster(self.config, {})
        async with server.open_dealer(cluster, cluster.identity("dealer", None)):
            await asyncio.Event().wait()

    async def take_part(self):
        size = 300_000 if self.drill.point in LONG_WORK else 5 + (self.differs == "shape")
        plan = make_plan(size, 3 if self.differs == "program" else 2)
        given = {"alice": {"x": np.ones(size, int)}, "bob": {"y": 4}}.get(self.me, {})
        given["bar"] = 1 + (self.differs == "public input")
        settings = {"ring": 64} if self.differs == "setting" else {}
        self.tell("connecting")
        async with engine.connect(self.config, self.me, store=self.store, **settings) as party:
            self.reach("joining")
            if self.store:
                await party.preprocess(plan, 3, progress=lambda _: self.reach("preprocessing"))
            if self.drill.point == "Secret":
                spec = {"x": engine.Input("alice", (), int)}
                keep = engine.trace(lambda x: x, inputs=spec, outputs=engine.SHARED)
                own = {"x": 1} if self.me == "alice" else {}
                secrets = [await party.run(keep, own) for _ in range(2)]
                await party.reveal(secrets[bool(self.differs)], to="alice")
            value = await party.run(plan, given, progress=lambda _: self.reach("running"))
        self.tell("end", "value", None, str(value))
