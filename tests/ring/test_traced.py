"""Array code gives the same bytes when it is recorded and replayed as when numpy runs it."""

from hashlib import blake2b

import numpy as np
import pytest

from engine.ring import prg, replay, traced
from engine.ring.array import RingArray, RingLayout, concatenate
from engine.ring.kernels import BYTE, current_path, native
from engine.ring.planes import from_bits, join_planes, slice_bits, stack_planes
from engine.ring.recorder import Recorder, Untraceable, recording_on

STRIPS = 3


def replayed(function, *strips):
    """Each operand has a first axis of strips, and so has each result."""
    recorder = Recorder(current_path())
    with recording_on(recorder):
        given = [traced.empty(x.dtype, x.shape[1:], recorder.bind(x[0].nbytes)) for x in strips]
        results = function(*given)
        outputs = [recorder.bind(x.nbytes) for x in results]
        for result, output in zip(results, outputs, strict=True):
            traced.put(result, output, 0)
    code = replay.Code(recorder, outputs, ())
    run = replay.Replay(code, len(strips[0]))
    arrays = [np.empty((len(strips[0]), *x.shape), x.dtype) for x in results]
    for slot, array in enumerate([*strips, *arrays]):
        run.bind(slot, array)
    replay.run(run.calls(code.stretches[0]))
    return arrays


def arithmetic(x, y):
    shift = x.width // 2
    yield from (x + y, x - y, x * y, -x, 5 - x, x * 3, x ^ y, x + y[0], x[:, :1] * y, x[1, 2] + y)
    yield from (x << shift, x >> shift, x.shift_signed(shift), x.bit(shift), x.sum(0), x.sum(1))
    yield from (x.resize(width) for width in (1, 7, 40, 64, 100, 200, 256))
    yield x @ y.rearrange(np.transpose)


def moves(x, y):
    yield from (x[::-1, 1::2], x[[3, 3, 0]], x[:, [1, 0]], x[[1, 2], [0, 9]], x[2, 3], x[:0])
    yield from (x[:, ::2].reshape(-1), x[None], x.rearrange(lambda each: np.roll(each, 4)))
    yield x[0].rearrange(lambda row: np.broadcast_to(row, (2, 11)))
    total = x + y
    for axis in 0, 1:
        yield concatenate([total, x, total, x.layout.zeros() + 9, x[:0] if axis == 0 else y], axis)
    yield x.layout.unpack(total.pack())


def planes(x, y):
    a, b = (slice_bits(each.reshape(-1)) for each in (x, y))
    both = stack_planes([a & b, ~a ^ b[0]])
    yield from (both[:, [0, 0]].to_bits(), join_planes([both, both[::-1]], 1).to_bits())
    yield (a ^ b).to_ring()
    yield from_bits(x.bit(0)).to_bits()
    yield RingArray(np.bitwise_xor.reduce(a.to_bits().data, axis=0), 1)


@pytest.mark.parametrize("program", [arithmetic, moves, planes])
@pytest.mark.parametrize("width", [1, 8, 37, 64, 101, 128, 256])
def test_a_replay_gives_numpys_bytes(program, width, path):
    x, y = (RingLayout(width, (STRIPS, 5, 11)).expand(bytes([n]) * 16).data for n in range(2))

    def packed(*data):
        return [result.pack() for result in program(*(RingArray(each, width) for each in data))]

    for strip, results in enumerate(zip(*replayed(packed, x, y), strict=True)):
        assert list(map(bytes, results)) == list(map(bytes, packed(x[strip], y[strip])))


@pytest.mark.parametrize("length", [1, 100, 127, 128, 129, 300])
def test_a_draw_has_hashlibs_seed_and_that_seeds_stream(length, path):
    keys = np.random.default_rng(length).integers(0, 256, (STRIPS, 32), np.uint8)
    tail, place = b"t" * length, (2**64 - 8).to_bytes(8, "little") + b"head \0"

    def draw(key):
        seeds = [traced.empty(BYTE, (32,)) for _ in range(2)]
        for seed, at in zip(seeds, (0, np.frombuffer(place, BYTE)), strict=True):
            text = np.frombuffer(tail + b"\0", BYTE)
            native().hr_seed(seed.pointer(True), key.pointer(), at, 7, text)
        return [prg.traced_stream(seed, BYTE, (333,)) for seed in seeds]

    for label, streams in zip(
        (tail, b"head %d" % (2**64 - 1) + tail), replayed(draw, keys), strict=True
    ):
        seeds = [blake2b(label, key=bytes(key), digest_size=32).digest() for key in keys]
        assert list(map(bytes, streams)) == [bytes(prg.expand(seed, 333)) for seed in seeds]


def test_python_is_called_for_what_no_kernel_does():
    x = np.random.default_rng(0).integers(0, 99, (STRIPS, 6), np.uint64)
    (result,) = replayed(lambda x: [traced.in_python(np.sort, [x + 1], x.dtype, x.shape) * 2], x)
    assert np.array_equal(result, 2 * np.sort(x + 1))


@pytest.mark.parametrize(
    "look",
    [bool, int, np.asarray, np.argsort, lambda x: x.tobytes(), lambda x: x == 0, lambda x: x >> x],
)
def test_a_value_cannot_be_looked_at(look):
    with recording_on(Recorder(current_path())), pytest.raises(TypeError):
        look(traced.empty(np.uint64, ()))


def test_a_move_that_pads_has_no_tape():
    with recording_on(Recorder(current_path())), pytest.raises(Untraceable):
        traced.empty(np.uint64, (3,)).moved(lambda x: np.pad(x, 1))


def test_a_replay_refuses_memory_that_is_short_or_missing():
    recorder = Recorder(current_path())
    with recording_on(recorder):
        x, output = traced.empty(BYTE, (8,), recorder.bind(8)), recorder.bind(8)
        traced.put(x + x, output, 0)
    code = replay.Code(recorder, [output], ())
    run = replay.Replay(code, 2)
    with pytest.raises(ValueError, match="do not fit"):
        run.bind(0, bytes(8))
    run.bind(0, bytes(16))
    with pytest.raises(ValueError, match="lacks some of its memory"):
        run.calls(code.stretches[0])
