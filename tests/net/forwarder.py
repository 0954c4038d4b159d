"""A TCP forwarder on loopback that cuts, damages, swallows and goes down."""

import asyncio
import socket
from collections import deque

from engine.net.address import Address


class Forwarder:
    """`faults` holds pairs of a byte count and a function, which strikes after so many more."""

    def __init__(self, target):
        self.faults = deque()
        self.calls = self.carried = self.struck = 0
        self.swallows_calls = False
        self._target, self._since_fault = target, 0
        self._ends, self._tasks, self._server = set(), set(), None
        self._holder = self._bound(0)  # Keeps the port while we are down.
        self.address = Address(*self._holder.getsockname())

    async def up(self):
        loop = asyncio.get_running_loop()
        sock = self._bound(self.address.port)
        self._server = await loop.create_server(lambda: _End(self), sock=sock)
        return self

    def cut(self):
        for end in list(self._ends):
            end.silent = True
            end.transport.abort()

    def cut_callers(self):
        """The called side is told nothing."""
        self.swallow()
        for end in list(self._ends):
            if end.calling:
                end.transport.abort()

    def swallow(self):
        for end in self._ends:
            end.silent = True

    def damage(self):
        for end in self._ends:
            end.damages = True

    def down(self, seconds=None):
        if self._server is not None:
            self._server.close()
            self._server = None
            if seconds is not None:
                self.spawn(self._up_after(seconds))
        self.cut()

    async def close(self):
        await asyncio.sleep(0.001)  # Lets asyncio wrap what it has accepted.
        self.down()
        self._holder.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.cut()
        await asyncio.sleep(0)

    async def _up_after(self, seconds):
        await asyncio.sleep(seconds)
        await self.up()

    def spawn(self, work):
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    @staticmethod
    def _bound(port):
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.bind(("127.0.0.1", port))
        return sock

    def opened(self, end):
        self._ends.add(end)
        if end.calling:
            self.calls += 1
            end.silent = self.swallows_calls
            if not end.silent:
                self.spawn(self._connect(end))

    def closed(self, end):
        self._ends.discard(end)
        if end.other is not None and not end.silent:
            end.other.transport.close()

    async def _connect(self, end):
        loop = asyncio.get_running_loop()
        try:
            _, end.other = await loop.create_connection(lambda: _End(self, end), *self._target)
        except OSError:
            end.transport.abort()
        else:
            end.data_received(b"")
            if end.transport.is_closing():
                end.other.transport.abort()

    def carry(self, data, end):
        while data and not end.silent and not end.other.transport.is_closing():
            room = self.faults[0][0] - self._since_fault if self.faults else len(data)
            part, data = data[:room], data[room:]
            end.other.transport.write(part)
            self.carried += len(part)
            if self.faults:
                self._since_fault += len(part)
                if self._since_fault == self.faults[0][0]:
                    self._since_fault, self.struck = 0, self.struck + 1
                    self.faults.popleft()[1]()


class _End(asyncio.Protocol):
    def __init__(self, forwarder, other=None):
        self.forwarder, self.other, self.calling = forwarder, other, other is None
        self.silent = self.damages = False
        self.early = b""

    def connection_made(self, transport):
        self.transport = transport
        self.forwarder.opened(self)

    def data_received(self, data):
        if self.silent:
            return
        self.early += data
        if self.other is not None:
            data, self.early = self.early, b""
            if self.damages and data:
                data, self.damages = data[:-1] + bytes([data[-1] ^ 1]), False
            self.forwarder.carry(data, self)

    def connection_lost(self, error):
        self.forwarder.closed(self)
