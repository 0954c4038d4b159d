"""What travels inside TLS: frames, their limits, and a parser that does no I/O.

A frame is a 13-byte header (kind, channel number, payload length) and a payload. Array data is
never wrapped in msgpack: it is decrypted straight into the buffer that its reader will get.
"""

import struct
from collections.abc import Callable, Mapping, Sized
from typing import Any

import msgpack
import numpy as np

HELLO = 1  # The first frame each way: a message that says who calls, or why a call is refused.
MESSAGE = 2  # A control message for the layer above.
DATA = 3  # The next bytes of a channel.
CREDIT = 4  # How many bytes, counted from a channel's start, its sender may send.
HEARTBEAT = 5
GOODBYE = 6  # The last frame: a message that may blame a third party.

HEADER = struct.Struct("<BQI")
OFFSET = struct.Struct("<Q")

MAX_DATA = 256 << 10
MAX_MESSAGE = 16 << 20
MAX_ITEMS = 1 << 20  # In all of a message's lists and maps: a byte can unpack to a whole object.
MAX_PAYLOAD = {
    HELLO: 1 << 20,
    MESSAGE: MAX_MESSAGE,
    DATA: MAX_DATA,
    CREDIT: OFFSET.size,
    HEARTBEAT: 0,
    GOODBYE: 4096,
}

Message = dict[str, Any]
Frame = tuple[int, int, memoryview]  # Kind, channel number, payload.


class Malformed(Exception):
    """The peer broke the format. The text completes "The peer sent ..." and quotes no data."""


def allocate(size: int) -> memoryview:
    """A writable buffer, aligned to 8 bytes, with arbitrary content."""
    if size <= 4096:  # Here clearing the memory is cheaper than making an array.
        return memoryview(bytearray(size))
    return np.empty(size, np.uint8).data


def pack_frame(kind: int, payload: bytes = b"", number: int = 0) -> bytes:
    if len(payload) > MAX_PAYLOAD[kind]:
        raise ValueError(f"A message of {len(payload)} bytes is over {MAX_PAYLOAD[kind]}.")
    return HEADER.pack(kind, number, len(payload)) + payload


def pack_message(message: Mapping[str, Any]) -> bytes:
    packed: bytes = msgpack.packb(message)
    return packed


def unpack_message(payload: bytes | memoryview) -> Message:
    items = 0

    def count(container: Sized) -> Sized:
        nonlocal items
        items += len(container) + 1
        if items > MAX_ITEMS:
            raise Malformed(f"a malformed message, with over {MAX_ITEMS} items")
        return container

    try:
        message = msgpack.unpackb(
            payload,
            list_hook=count,
            object_hook=count,
            max_array_len=min(len(payload), MAX_ITEMS),
            max_map_len=min(len(payload), MAX_ITEMS),
        )
    except (ValueError, msgpack.UnpackException):
        raise Malformed("a malformed message") from None
    if not isinstance(message, dict):
        raise Malformed("a malformed message, which is not a map")
    return message


class FrameParser:
    """Cuts a byte stream into frames. `read_into` fills a buffer as far as it can for now."""

    def __init__(self, read_into: Callable[[memoryview], int]) -> None:
        self._read_into = read_into
        self._header = allocate(HEADER.size)
        self._frame: Frame | None = None  # Set once its header has come.
        self._missing = self._header

    def next_frame(self) -> Frame | None:
        """The next frame, or None until all of it has come."""
        while True:
            while self._missing:
                count = self._read_into(self._missing)
                if not count:
                    return None
                self._missing = self._missing[count:]
            if self._frame is not None:
                frame, self._frame, self._missing = self._frame, None, self._header
                return frame
            kind, number, length = HEADER.unpack(self._header)
            if kind not in MAX_PAYLOAD:
                raise Malformed("a frame of an unknown kind")
            if length > MAX_PAYLOAD[kind]:
                raise Malformed(f"a frame of {length} bytes, over the limit of {MAX_PAYLOAD[kind]}")
            self._missing = allocate(length)
            self._frame = (kind, number, self._missing)
