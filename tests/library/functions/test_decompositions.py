"""eigh, svd, qr, pinv and polyfit against numpy, on raw data and on degenerate matrices."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import engine
from engine.compiler.composites import orthogonal
from tests.library.functions.array_oracle import assert_like_numpy, lines, sample

la = np.linalg
RINGS = [(256, 1e-14), (128, 1e-7), (64, 1e-3)]


def clear(function, *arrays, **settings):
    return engine.simulate(function, *arrays, protocol="clear", **settings).value


def assert_near(got, wanted, tolerance):
    """Each matrix of a batch, beside its own largest entry."""
    assert got.shape == wanted.shape
    size = np.maximum(abs(wanted).max((-2, -1), keepdims=True), 1)
    np.testing.assert_allclose(got / size, wanted / size, 0, tolerance)


def assert_orthonormal(q, tolerance):
    assert abs(q.mT @ q - np.eye(q.shape[-1])).max() < tolerance


def awkward(rows, columns):
    """Full rank, zero, rank one, equal singular values, a repeated column, and a triangle."""
    a = sample(np.random.default_rng(rows), (rows, columns), size=64)
    repeated = np.column_stack([a[:, :-1], a[:, 0]])
    ties = np.eye(rows, columns)[::-1] * 3
    return np.stack([a, 0 * a, np.outer(a[:, 0], a[0]), ties, repeated, np.triu(a)])


def test_in_float64():
    calls = lines("""
        la.eigvalsh(s); la.eigvalsh(s, 'U'); abs(la.eigh(s).eigenvectors); la.svdvals(a)
        [abs(x) for x in la.svd(a, False)]; [abs(x) for x in la.svd(a.mT, full_matrices=False)]
        la.svd(a).U[..., 3:].mT @ a; la.svd(a.mT, compute_uv=False); la.qr(a); la.qr(a.mT, 'r')
        la.qr(a, 'complete'); la.pinv(a); la.pinv(a.mT, 0.5); la.pinv(s, rtol=None)
        la.qr(a[:0]); la.svd(a[:, :0]); la.eigh(s[:0]); la.pinv(a[..., :0])
        np.polyfit(x, y, 2); np.polyfit(x, y[:, 0], 0); np.polyfit(x, y, 1, w=x, cov=True)
        np.polyfit(x, y[:, 0], 3, cov=True); np.polyfit(x, y, 2, w=x, cov='unscaled')
    """)
    rng = np.random.default_rng(0)
    shapes = {"s": (2, 3, 3), "a": (2, 5, 3), "x": (9,), "y": (9, 2)}
    assert_like_numpy(calls, {k: rng.normal(3, 2, shape) for k, shape in shapes.items()}, 1e-9)


def test_signs_are_those_of_the_float64_meaning():
    a = np.array([[[2.0, 1], [1, 2]], [[1, -3], [-3, 7]], [[np.nan, 0], [0, 1]]])
    plan = engine.trace(la.eigh, {"a": engine.Input("alice", a.shape, missing=True)}, "bob")
    values, vectors = engine.simulate(la.eigh, a).value
    np.testing.assert_allclose(vectors[0], np.array([[1, 1], [-1, 1]]) / 2**0.5, 1e-15)
    np.testing.assert_allclose(vectors, plan(a)[1], 1e-14)
    np.testing.assert_allclose(values, [*la.eigvalsh(a[:2]), [np.nan] * 2], 1e-14)


@pytest.mark.long
@pytest.mark.parametrize(("ring", "tolerance"), RINGS)
def test_awkward_symmetric_matrices(ring, tolerance):
    a = awkward(4, 4)
    a = a + a.mT
    values, vectors = clear(la.eigh, np.tril(a), ring=ring)
    assert_near(values[:, None], la.eigvalsh(a)[:, None], tolerance)
    assert_near(vectors * values[:, None] @ vectors.mT, a, tolerance)
    assert_orthonormal(vectors, tolerance)


@pytest.mark.long
@pytest.mark.parametrize(("ring", "tolerance"), RINGS)
def test_awkward_rectangles(ring, tolerance):
    a = awkward(5, 3)
    holed = np.concatenate([a, np.where(np.eye(5, 3, -4), np.nan, a[:1])])
    found = clear(lambda a: [*la.svd(a), *la.qr(a), la.pinv(a)], holed, ring=ring)
    assert all(np.isnan(x[-1]).all() for x in found)
    u, values, vh, q, r, inverse = (x[:-1] for x in found)
    assert_near(values[:, None], la.svdvals(a)[:, None], tolerance)
    assert (np.diff(values) <= 0).all()
    assert_near(u[..., :3] * values[:, None] @ vh, a, tolerance)
    assert_near(q @ r, a, tolerance)
    assert_near(r[[0, 1, 5]], la.qr(a, "r")[[0, 1, 5]], tolerance)
    assert_near(inverse, la.pinv(a), tolerance)
    for x in (u, vh, q):
        assert_orthonormal(x, tolerance)


@pytest.mark.long
def test_wide_and_thin_shapes_with_a_dealer():
    calls = "la.qr(a); la.pinv(a[:1]); la.eigh(a[:1, :1]); la.svdvals(a)"
    arrays = {"a": np.array([[3.0, -1, 200], [5, 0.25, 70]])}
    assert_like_numpy(lines(calls), arrays, 1e-13, protocol="2pc-dealer")


@pytest.mark.long
def test_singular_values_of_every_magnitude():
    rng = np.random.default_rng(1)
    u, v = la.qr(rng.normal(size=(2, 4, 6, 6)))[0]
    a = u * np.logspace(8, -8, 6) @ v
    assert_near(clear(la.svdvals, a)[:, None], la.svdvals(a)[:, None], 1e-15)


def test_too_few_sweeps_are_a_fault(monkeypatch):
    monkeypatch.setattr(orthogonal, "_sweeps", lambda size, bits: 1)
    a = awkward(3, 3)[0]
    with pytest.raises(engine.RangeError, match="has not converged"):
        clear(la.eigvalsh, a, ring=64)


@pytest.mark.long
def test_principal_components_of_raw_columns():
    def scores(x):
        variances, axes = la.eigh(np.cov(x, rowvar=False))
        return variances, (x - x.mean(0)) @ axes[:, -2:]

    x = load_breast_cancer().data[:, :10]
    for got, wanted in zip(engine.simulate(scores, x).value, scores(x), strict=True):
        np.testing.assert_allclose(abs(got), abs(wanted), 1e-8)


@pytest.mark.long
def test_a_polynomial_in_years():
    years = np.arange(1990, 2020)
    y = 5e4 + 30 * (years - 2001) ** 2 + np.random.default_rng(0).normal(0, 99, 30)
    found = clear(lambda y: np.polyfit(years, y, 2, w=years % 3 + 1, cov=True), y)
    wanted = np.polyfit(years, y, 2, w=years % 3 + 1, cov=True)
    for got, expected, tolerance in zip(found, wanted, (1e-10, 1e-4), strict=True):
        np.testing.assert_allclose(got, expected, tolerance)  # numpy's cov has only these digits.


@pytest.mark.long
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.polyfit(x * 0 + 3, x, 1), "depend on each other"),
        (lambda x: np.polyfit(x * 1e5, x, 2), "coefficient of polyfit"),
        (lambda x: la.pinv(x[:, None] * 1e8), "inverse is too small"),
    ],
)
def test_faults_name_their_cause(function, cause):
    with pytest.raises(engine.RangeError, match=cause):
        clear(function, np.array([1, 2, 4, 7], np.float32))


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (la.eigh, "no square matrix"),
        (lambda a: la.svd(a[0]), "no matrix"),
        (lambda a: la.qr(a, "raw"), "mode is"),
        (lambda a: la.pinv(a, a[0, 0]), "one public number"),
        (lambda a: np.polyfit(a[0], a[1], 3), "at least 4 points"),
        (lambda a: np.polyfit(a[0], a[1], 1, full=True), "full=True"),
        (engine.grad(lambda a: la.qr(a).R.sum()), "through qr"),
        (engine.grad(lambda a: la.svd(a).U.sum()), "svd's vectors"),
    ],
)
def test_refusals(function, problem):
    with pytest.raises(engine.TraceError, match=problem):
        engine.trace(lambda a: function(a), {"a": engine.Input("alice", (2, 3))}, "bob")
