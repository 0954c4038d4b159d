"""A party's pool of threads, over which a large kernel spreads. Kernels release the GIL.

A job makes its party's pool the current one. A kernel's door then asks `pieces_for` how finely to
cut its work, and hands the pieces to `spread`. With no current pool, there is one piece.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

from engine.ring.recorder import RECORDER

T = TypeVar("T")


class Pool:
    """Up to `size` threads, which start as they are needed. A pool of one starts none."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._threads = ThreadPoolExecutor(size, "hushring-pool") if size > 1 else None

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Have a thread `call` the function. A pool of one does so here and now."""
        if self._threads:
            return self._threads.submit(self.call, function)
        future: Future[T] = Future()
        try:
            future.set_result(self.call(function))
        except Exception as error:
            future.set_exception(error)
        return future

    def call(self, function: Callable[[], T]) -> T:
        """In this thread, with this as the current pool."""
        with self.as_current():
            return function()

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            with suppress(ValueError):  # A coroutine can be closed from another task.
                _current.reset(token)

    def close(self) -> None:
        """Cancel what has not begun. Each thread ends after its present call, unawaited."""
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)


_current: ContextVar[Pool | None] = ContextVar("pool", default=None)


def pieces_for(work: int, least: int) -> int:
    """One piece for each thread of the current pool, but none of less than `least` work."""
    pool = _current.get()
    return max(1, min(pool.size, work // least)) if pool and not RECORDER.get() else 1


def spread(piece: Callable[[int], T], count: int) -> list[T]:
    """[piece(0), ..., piece(count - 1)], by this thread and the current pool's idle ones.

    This thread takes every piece that no other has begun, and waits only for those that one has.
    So a busy or closed pool delays nothing, and the pool's own threads may call this too.
    """
    pool = _current.get()
    if pool is None or count == 1:
        return [piece(number) for number in range(count)]
    left, results = deque(range(count)), dict[int, T]()

    def take_pieces() -> None:
        while True:
            try:
                number = left.popleft()
            except IndexError:
                return
            results[number] = piece(number)

    others = []
    try:
        with suppress(RuntimeError):  # The pool is closed, or the system has no thread to give.
            for _ in range(min(count, pool.size) - 1):
                others.append(pool.submit(take_pieces))
        take_pieces()
    finally:
        left.clear()
        begun = [future for future in others if not future.cancel()]
        wait(begun)
    for future in begun:
        future.result()
    return [results[number] for number in range(count)]
