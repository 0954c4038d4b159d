"""Matrix and convolution triples from RLWE encryption.

A cross term a b has a random operand at each party. One party encrypts its own. The other
multiplies the ciphertexts by its operand, keeps a random share of each result, and returns the
rest, which only the first can decrypt. `tiling` turns the operands into polynomials, `planning`
chooses how, and `scheme` sees to it that a reply says nothing but that share.

With two cross terms, each party encrypts for one and evaluates the other, in the same rounds.
"""

from collections.abc import Iterator
from itertools import product

from engine.preprocessing.ot.messages import receive, runs, send
from engine.preprocessing.rlwe.keys import KeyName, Keys
from engine.preprocessing.rlwe.parameters import parameters_for
from engine.preprocessing.rlwe.planning import BYTE_PRICE, ProductPlan, plan_for
from engine.preprocessing.rlwe.scheme import Evaluator, SecretKey
from engine.preprocessing.rlwe.tiling import as_convolution
from engine.protocols.bilinear import Bilinear
from engine.protocols.material import Kind, Material
from engine.protocols.primitive import Rounds, together
from engine.ring import prg
from engine.ring.array import RingArray, RingLayout
from engine.ring.residues import LEAST_DEGREE


def key_names(kind: Kind) -> list[KeyName]:
    plan = _plan(kind)
    return [(_encrypter(plan, side), plan.parameters) for side in kind.sides]


def traffic(kind: Kind, count: int) -> int:
    """Both parties' bytes for so many items, without the keys."""
    return count * _products(kind) * _plan(kind).traffic


def work(kind: Kind) -> int:
    """About the nanoseconds that the two parties together compute for one item."""
    return _products(kind) * _plan(kind).work


def distance(kind: Kind, party: int) -> float:
    """The statistical distance that one item adds to this party's view."""
    plan, groups = _plan(kind), as_convolution(Bilinear(kind.dims)).groups
    return sum(_encrypter(plan, side) == party for side in kind.sides) * groups * plan.distance


def is_cheaper(kind: Kind, price: int) -> bool:
    """Whether one item and its keys cost less than this, in the planner's prices."""
    if any(0 in shape for shape in Bilinear(kind.dims).shapes):
        return False
    keys = BYTE_PRICE * len(kind.sides) * parameters_for(kind.width).key_bytes
    return keys < price and keys + _products(kind) * _plan(kind).price < price


def batch(kind: Kind) -> int:
    """The items that share their flights, or one."""
    return max(1, _abreast(_plan(kind)) // as_convolution(Bilinear(kind.dims)).groups)


def triples(
    me: int, keys: Keys, kind: Kind, count: int, given: tuple[int, RingArray] | None = None
) -> Rounds[Material]:
    """`given` is an operand of ours that is not to be drawn: its side, and its value."""
    plan, form = _plan(kind), Bilinear(kind.dims)
    convolution, width = plan.tiling.convolution, plan.parameters.width
    left, right, result = form.layouts(count, width)

    def drawn(side: int, layout: RingLayout) -> RingArray:
        if given and given[0] == side:
            return given[1].resize(width)
        return layout.expand(prg.private_seed())

    a = drawn(0, left) if me in kind.sides else None
    b = drawn(1, right) if 1 - me in kind.sides else None
    c = result.zeros()

    def cross_term(side: int, item: int, group: int) -> Rounds[None]:
        channels = slice(group * convolution.channels, (group + 1) * convolution.channels)
        filters = slice(group * convolution.filters, (group + 1) * convolution.filters)
        if side == me:
            assert a is not None
            operand = a[item, :, channels]
        else:
            assert b is not None
            operand = b[item, filters] if convolution.axes else b[item].rearrange(lambda x: x.T)
        if _encrypter(plan, side) == me:
            return _encrypt(1 - me, keys.ours[plan.parameters], plan, operand, c[item, :, filters])
        return _evaluate(1 - me, keys.theirs[plan.parameters], plan, operand, c[item, :, filters])

    for products in runs(range(count * convolution.groups), _abreast(plan)):
        places = (divmod(number, convolution.groups) for number in products)
        yield from together(*[cross_term(side, *place) for place in places for side in kind.sides])
    return tuple(x.resize(kind.width) for x in (a, b, c) if x is not None)


def _encrypt(
    peer: int, key: SecretKey, plan: ProductPlan, operand: RingArray, result: RingArray
) -> Rounds[None]:
    tiling, degree, positions = plan.tiling, plan.parameters.degree, plan.tiling.positions()
    for rows, inner_runs, column_runs in _blocks(plan):
        for inner in inner_runs:
            if plan.encrypts_left:
                polynomials = tiling.left(operand, rows, inner, degree)
            else:
                polynomials = _transposed(tiling.right(operand, inner, rows, degree))
            yield from send(peer, key.encrypt(polynomials.reshape((-1, degree))))
        for columns in column_runs:
            count = len(rows) * len(columns)
            reply = yield from receive(peer, count * plan.parameters.reply_bytes(plan.kept))
            _add(plan, result, rows, columns, key.decrypt(reply, count, positions))


def _evaluate(
    peer: int, evaluator: Evaluator, plan: ProductPlan, operand: RingArray, result: RingArray
) -> Rounds[None]:
    tiling, degree, positions = plan.tiling, plan.parameters.degree, plan.tiling.positions()
    step = min(tiling.spacing, degree // LEAST_DEGREE)
    for rows, inner_runs, column_runs in _blocks(plan):
        held = {}
        for inner in inner_runs:
            shape = len(rows), len(inner)
            nbytes = len(rows) * len(inner) * plan.parameters.ciphertext_bytes
            held[inner] = evaluator.load((yield from receive(peer, nbytes)), shape)
        for columns in column_runs:
            sums = None
            for inner in inner_runs:
                if plan.encrypts_left:
                    polynomials = tiling.right(operand, inner, columns, degree, step)
                else:
                    polynomials = _transposed(tiling.left(operand, columns, inner, degree, step))
                sums = evaluator.multiply(held[inner], evaluator.prepare(polynomials), sums)
            assert sums is not None
            terms = plan.terms * sum(map(len, inner_runs))
            reply, share = evaluator.finish(sums, positions, terms)
            _add(plan, result, rows, columns, share)
            yield from send(peer, reply)


def _blocks(plan: ProductPlan) -> Iterator[tuple[range, list[range], list[range]]]:
    """A block's rows, the inner indices of each of its messages, and the columns of each reply."""
    (height, length), (inner_step, column_step) = plan.block, plan.steps
    for rows, inner in product(runs(range(plan.rows), height), runs(range(plan.inner), length)):
        yield rows, runs(inner, inner_step), runs(range(plan.columns), column_step)


def _add(
    plan: ProductPlan, result: RingArray, rows: range, columns: range, kept: RingArray
) -> None:
    kept = kept.reshape((len(rows), len(columns), plan.kept))
    if plan.encrypts_left:
        plan.tiling.add(result, rows, columns, kept)
    else:
        plan.tiling.add(result, columns, rows, _transposed(kept))


def _transposed(polynomials: RingArray) -> RingArray:
    return polynomials.rearrange(lambda x: x.swapaxes(0, 1))


def _plan(kind: Kind) -> ProductPlan:
    return plan_for(kind.width, Bilinear(kind.dims))


def _encrypter(plan: ProductPlan, side: int) -> int:
    return side if plan.encrypts_left else 1 - side


def _products(kind: Kind) -> int:
    """The runs of the plan in one item."""
    return len(kind.sides) * as_convolution(Bilinear(kind.dims)).groups


def _abreast(plan: ProductPlan) -> int:
    """How many small products fit the same flights."""
    return max(1, plan.flight // max(plan.ciphertexts, plan.replies))
