import io
import random

import msgpack
import pytest

from engine.net import frames
from engine.net.frames import FrameParser, Malformed


def parse(data, rng):
    """The frames in `data`, which comes in pieces of random sizes, with pauses."""
    stream = io.BytesIO(data)
    parser = FrameParser(lambda buffer: stream.readinto(buffer[: rng.choice([0, 1, 7, 5000])]))
    found = []
    while (frame := parser.next_frame()) is not None or stream.tell() < len(data):
        if frame is not None:
            found.append((frame[0], frame[1], bytes(frame[2])))
    return found


def test_frames_survive_any_cutting():
    rng = random.Random(1)
    sent = [(frames.DATA, rng.getrandbits(64), rng.randbytes(n)) for n in (1, 0, 13, 9000, 8)]
    data = b"".join(frames.pack_frame(kind, payload, number) for kind, number, payload in sent)
    for _ in range(50):
        assert parse(data, rng) == sent


def test_damaged_streams_parse_or_are_malformed():
    rng = random.Random(2)
    message = frames.pack_message({"job": "a", "sizes": [1, 2**40, None, 0.5], "id": {"k": b"x"}})
    outcomes = set()
    for _ in range(3000):
        data = bytearray(frames.pack_frame(frames.MESSAGE, message) * 2)
        for _ in range(rng.randint(1, 4)):
            data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            for _, _, payload in parse(bytes(data), rng):
                outcomes.add(type(frames.unpack_message(payload)))
        except Malformed:
            outcomes.add(Malformed)
    assert outcomes == {dict, Malformed}


@pytest.mark.parametrize(
    "payload",
    [
        b"\x81\xa1k" + b"\x91" * 5000 + b"\x00",
        b"\x81\xa1k\xdd\xff\xff\xff\xff",
        msgpack.packb({"k": [[[]] * 1000] * 1100}),
        msgpack.packb([1]),
        msgpack.packb({}) + b"\x00",
        b"",
    ],
    ids=["deep", "long", "many", "list", "trailing", "empty"],
)
def test_messages_past_the_limits_are_refused(payload):
    with pytest.raises(Malformed):
        frames.unpack_message(payload)
