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
HEARTBEAT = 5  # In place of a channel number: how many bytes of the link have been received.
GOODBYE = 6  # The last frame: a message that may blame a third party.
EXTENT = 7  # How many bytes a channel's next frames hold that should lie end to end in memory.

HEADER = struct.Struct("<BQI")
OFFSET = struct.Struct("<Q")
_HEADER_BYTES = HEADER.size

MAX_DATA = 256 << 10
MAX_MESSAGE = 16 << 20
MAX_ITEMS = 1 << 20  # In all of a message's lists and maps: a byte can unpack to a whole object.
_SMALL_MESSAGE = 1024
_READ_AHEAD = 4096
MAX_PAYLOAD = {
    HELLO: 1 << 20,
    MESSAGE: MAX_MESSAGE,
    DATA: MAX_DATA,
    CREDIT: OFFSET.size,
    HEARTBEAT: 0,
    GOODBYE: 4096,
    EXTENT: OFFSET.size,
}

Message = dict[str, Any]
Frame = tuple[int, int, memoryview]  # Kind, channel number, payload.


class Malformed(Exception):
    """The peer broke the format. The text completes "The peer sent ..." and quotes no data."""


class TooManyItems(ValueError):
    pass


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


def unpack_bounded(packed: bytes | memoryview, max_items: int, *, use_list: bool = True) -> Any:
    """msgpack from someone else, in memory that its size bounds. Raises ValueError."""
    items = 0

    def count(container: Sized) -> Sized:
        nonlocal items
        items += len(container) + 1
        if items > max_items:
            raise TooManyItems(f"it holds over {max_items:,} items")
        return container

    try:
        if len(packed) > _SMALL_MESSAGE:
            # msgpack makes room for a list as soon as it reads the length, at each of 1,024 levels.
            # Skipping allocates nothing, and shows that the items are really there.
            dry_run = msgpack.Unpacker(max_buffer_size=len(packed))
            dry_run.feed(packed)
            dry_run.skip()
            del dry_run
        return msgpack.unpackb(
            packed,
            use_list=use_list,
            list_hook=count,
            object_hook=count,
            max_array_len=min(len(packed), max_items),
            max_map_len=min(len(packed), max_items),
            max_ext_len=0,
            ext_hook=_refuse_extension,
        )
    except TooManyItems:
        raise
    except Exception:  # msgpack promises no narrower class, and its texts may quote the data.
        raise ValueError("its encoding is malformed, or a list is too long") from None


def _refuse_extension(code: int, data: bytes) -> None:
    raise ValueError


def unpack_message(payload: bytes | memoryview) -> Message:
    try:
        message = unpack_bounded(payload, MAX_ITEMS)
    except TooManyItems:
        raise Malformed(f"a malformed message, with over {MAX_ITEMS} items") from None
    except ValueError:
        raise Malformed("a malformed message") from None
    if not isinstance(message, dict):
        raise Malformed("a malformed message, which is not a map")
    return message


class FrameParser:
    """Cuts a byte stream into frames. `read_into` fills a buffer as far as it can for now."""

    def __init__(self, read_into: Callable[[memoryview], int]) -> None:
        self.room_for_data: Callable[[int, int], memoryview] = lambda _, length: allocate(length)
        """Where the payload goes, given a channel's number and the length."""
        self.read_into = read_into
        self._buffer = allocate(_READ_AHEAD)  # A short frame comes with its header, in one read.
        self._ahead = self._missing = self._buffer[:0]
        self._frame: Frame | None = None  # Set while a part of its payload is missing.

    @property
    def read_ahead(self) -> int:
        """Between frames: how many bytes have been read beyond the last one."""
        return len(self._ahead)

    def next_frame(self) -> Frame | None:
        """The next frame, or None until all of it has come."""
        if self._frame is None:
            ahead, buffer = self._ahead, self._buffer
            while (held := len(ahead)) < _HEADER_BYTES:
                if held:
                    buffer[:held] = ahead
                count = self.read_into(buffer[held:] if held else buffer)
                if not (held or count):
                    return None
                ahead = self._ahead = buffer[: held + count]
                if not count:
                    return None
            kind, number, length = HEADER.unpack_from(ahead)
            if kind not in MAX_PAYLOAD:
                raise Malformed("a frame of an unknown kind")
            if length > MAX_PAYLOAD[kind]:
                raise Malformed(f"a frame of {length} bytes, over the limit of {MAX_PAYLOAD[kind]}")
            payload = self.room_for_data(number, length) if kind == DATA else allocate(length)
            end = _HEADER_BYTES + length
            self._ahead = ahead[end:]
            if end <= held:
                payload[:] = ahead[_HEADER_BYTES:end]
                return kind, number, payload
            payload[: held - _HEADER_BYTES] = ahead[_HEADER_BYTES:]
            self._frame, self._missing = (kind, number, payload), payload[held - _HEADER_BYTES :]
        missing, read_into = self._missing, self.read_into
        while missing and (count := read_into(missing)):
            missing = missing[count:]
        if missing:
            self._missing = missing
            return None
        frame, self._frame, self._missing = self._frame, None, self._ahead
        return frame
