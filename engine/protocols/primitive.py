"""What a primitive is: a generator that yields one `Exchange` a round, with its cost beside it.

A primitive works on `count` elements of the ring of `width` bits, laid out flat. Every party runs
the same generator and yields the same number of times, with an empty exchange when it has no part
in a round. Parties are numbered in the order of their names.
"""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

from engine.protocols.material import Bill, Kind, Material, count_of, cut, draw_mask, padded
from engine.protocols.randomness import StepAddress, Stream, Streams
from engine.protocols.share import Layout, Value
from engine.ring.array import RingLayout
from engine.ring.field import Field
from engine.ring.planes import BitPlanes

T = TypeVar("T")
P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any], covariant=True)

SLICE = 1 << 16
"""Elements for which the parties keep their roles, and whose messages leave together."""


class Exchange(NamedTuple):
    """One round: values for peers, and what to read. The reply lists the values read."""

    send: Sequence[tuple[int, Value]] = ()
    expect: Sequence[tuple[int, Layout]] = ()
    needs: Bill | None = None
    """In place of a round, a primitive whose cost is only a bound asks for some of its material."""


Rounds = Generator[Exchange, list[Any], T]
IDLE = Exchange()


def resume(generator: Rounds[T], received: Any) -> Exchange | T:
    """The generator's next round, or its result."""
    try:
        return generator.send(received)
    except StopIteration as finished:
        result: T = finished.value
        return result


def together(*branches: Rounds[Any]) -> Rounds[list[Any]]:
    """Run generators of equal length side by side, so that they share their rounds."""
    replies: list[Any] = [None] * len(branches)
    while True:
        send, expect, parts, results = [], [], [], []  # type: ignore[var-annotated]
        for branch, reply in zip(branches, replies, strict=True):
            try:
                exchange = branch.send(reply)
                while exchange.needs is not None:
                    exchange = branch.send((yield exchange))
            except StopIteration as finished:
                results.append(finished.value)
                continue
            parts.append(slice(len(expect), len(expect) + len(exchange.expect)))
            send += exchange.send
            expect += exchange.expect
        if not parts:
            return results
        received = yield Exchange(send, expect)
        replies = [received[part] for part in parts]


class Context:
    """One execution of a primitive at one party: who we are, the size, masks and material."""

    __slots__ = (
        *("_address", "_drawn", "_material", "_streams", "_used"),
        *("count", "layout", "me", "turn", "width"),
    )

    def __init__(
        self,
        me: int,
        count: int,
        width: int,
        streams: Streams,
        address: StepAddress,
        material: Mapping[Kind, Material] | None = None,
    ) -> None:
        self.me = me
        self.count = count
        self.width = width
        self.layout = RingLayout(width, (count,))
        self.turn = address[-1]
        """Unequal roles rotate with it from slice to slice, which balances the links."""
        self._streams = streams
        self._address = address
        self._drawn: set[tuple[Stream, str]] = set()
        self._material = material or {}
        self._used: dict[Kind, int] = {}

    def child(
        self, tag: int, count: int, width: int, material: Mapping[Kind, Material] | None = None
    ) -> "Context":
        """For a primitive that this one runs. Each needs its own tag, which turns the roles."""
        return Context(self.me, count, width, self._streams, (*self._address, tag), material)

    @property
    def field(self) -> Field:
        return self._streams.field

    def private(self, name: str, layout: Layout) -> Any:
        return self._draw(self._streams.private, name, layout)

    def pair(self, peer: int, name: str, layout: Layout) -> Any:
        return self._draw(self._streams.pairs[peer], name, layout)

    def common(self, name: str, layout: Layout) -> Any:
        return self._draw(self._streams.common, name, layout)

    def lasting(self, name: str, layout: Layout) -> Any:
        """Public, and the same wherever this name is drawn in the connection's jobs."""
        return self._streams.lasting.draw((), name, layout)

    def kept(self, number: int, layout: RingLayout) -> Any:
        """This party's lasting mask of this number. It is the same at every draw."""
        return draw_mask(self._streams.kept[number], number, layout)

    def take(self, kind: Kind, count: int) -> Material:
        """The next items of what the primitive's cost declares. None is handed out twice."""
        if not count:
            return tuple(layout.zeros() for layout in kind.layouts(self.me, 0))
        start = self._used.get(kind, 0)
        self._used[kind] = start + count
        material = self._material[kind]
        if (start, count) == (0, count_of(material)):
            return material
        material = cut(material, start, start + count)
        if material[0].layout != kind.layouts(self.me, count)[0]:
            raise RuntimeError(f"a primitive takes more of {kind} than it declares")
        return material

    def take_planes(self, kind: Kind, planes: int) -> Material:
        """An item for each element of so many bit planes, which become each array's last axis."""
        row = padded(self.count) // 8
        return tuple(
            BitPlanes(x.data.reshape(*x.shape, planes, row), self.count)
            for x in self.take(kind, planes * padded(self.count))
        )

    def _draw(self, stream: Stream, name: str, layout: Layout) -> Value:
        if (stream, name) in self._drawn:
            raise RuntimeError(f"the mask {name!r} was drawn twice in one execution")
        self._drawn.add((stream, name))
        return stream.draw(self._address, name, layout)


@dataclass(frozen=True)
class Cost:
    """Payload bytes over all parties, rounds, and material. `+` runs one after the other."""

    bytes: int = 0
    rounds: int = 0
    material: Bill = field(default_factory=dict)

    def __add__(self, other: "Cost") -> "Cost":
        material = Counter(self.material) + Counter(other.material)
        return Cost(self.bytes + other.bytes, self.rounds + other.rounds, material)


def flight(*messages: int, material: Bill | None = None) -> Cost:
    """The cost of one round that carries messages of these sizes, in bits."""
    return Cost(sum((bits + 7) // 8 for bits in messages), 1, material or {})


def free(count: int, width: int, **options: Any) -> Cost:
    return Cost()


@dataclass(frozen=True)
class Primitive(Generic[F]):
    """`run(ctx, *operands, **options)`, which costs `cost(count, width, **options)`."""

    run: F
    cost: Callable[..., Cost]
    linear: bool = True
    """False if it compares, chooses or reorders. A profile books it by that."""
    circuit: bool = False
    """Whether it works on bit planes, and so computes more for each byte that it sends."""


Takes = Primitive[Callable[Concatenate[Context, P], Rounds[T]]]
"""`Takes[[operands and options], result]`: a primitive with that signature."""


def costs(cost: Callable[..., Cost], linear: bool = True) -> Callable[[F], Primitive[F]]:
    """Decorate a generator with its cost. The conformance suite holds the two together."""
    return lambda run: Primitive(run, cost, linear)


def local(function: Callable[Concatenate[Context, P], T], linear: bool = True) -> Takes[P, T]:
    """Decorate a plain function as a primitive that sends nothing."""

    def run(ctx: Context, /, *operands: P.args, **options: P.kwargs) -> Rounds[T]:
        yield from ()
        return function(ctx, *operands, **options)

    return Primitive(run, free, linear=linear)
