import copy
import dataclasses
import pickle

import numpy as np
import pytest

import engine
from engine import SHARED, Input, Secret
from engine.runtime import secret as secret_module
from engine.runtime.saved_nests import Nest, load_nest
from tests.runtime.trio import GIVEN, NAMES, ROOT, X, Y, assert_blamed, outcomes, plan_of, run_all

KEEP = plan_of(np.multiply, SHARED)


def sample(name, kind="1"):
    return ROOT / "tests" / "samples" / f"version-{kind}.{name}.secret"


def samples(kind):
    return [Secret.load(sample(name, kind)) for name in NAMES]


def reveal(parties, secrets, to="bob"):
    return outcomes(*(parties[n].reveal(s, to=to) for n, s in zip(NAMES, secrets, strict=True)))


def feed(parties, plan, secrets):
    return run_all(parties, plan, {n: {"s": s} for n, s in zip(NAMES, secrets, strict=True)})


async def test_a_secret_feeds_later_runs_and_is_revealed(parties):
    secrets = await run_all(parties, KEEP)
    assert len({s.id for s in secrets}) == 1 and [s.party for s in secrets] == NAMES
    square = engine.trace(lambda s: s * s + 1, {"s": Input(SHARED, 3)}, "alice")
    for _ in range(2):
        value, *_ = await feed(parties, square, secrets)
        np.testing.assert_allclose(value, (X * Y) ** 2 + 1, atol=1e-6)
    alice, bob, carol = await reveal(parties, secrets, ["alice", "carol"])
    assert bob is None
    np.testing.assert_allclose([alice, carol], [X * Y] * 2, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"ring": 64, "checks": False}, {"protocol": "clear"}])
async def test_every_kind_of_array_survives_a_file(settings, tmp_path):
    arrays = [np.array(x) for x in (2.5, [[1, -(2**61)]], [True, False] * 5, [], [np.nan, 1])]
    specs = [Input("alice", x.shape, x.dtype, missing=bool((x != x).any())) for x in arrays]
    plan = engine.trace(lambda xs: xs, {"xs": specs}, SHARED)
    async with engine.testing.loopback(NAMES, **settings) as parties:
        kept = await run_all(parties, plan, {"alice": {"xs": arrays}})
        for array, *secrets in zip(arrays, *kept, strict=True):
            for secret in secrets:
                secret.save(tmp_path / secret.party)
            loaded = [Secret.load(tmp_path / name) for name in NAMES]
            for fact in ("id", "party", "roster", "settings", "shape", "dtype", "range", "marks"):
                assert getattr(loaded[0], fact) == getattr(secrets[0], fact)
            np.testing.assert_array_equal((await reveal(parties, loaded))[1], array, strict=True)
    assert {f.name: f.stat().st_mode & 0o777 for f in tmp_path.iterdir()} == dict.fromkeys(
        NAMES, 0o600
    )


async def test_version_1_files_still_open(parties):
    secrets = samples("1")
    assert (secrets[0].range, secrets[0].marks) == ((-10, 10), ("nan",))
    np.testing.assert_array_equal((await reveal(parties, secrets))[1], [[1.5, -2.25], [np.nan, 8]])


async def elements(parties, secrets):
    """Each of the three, opened to bob by a run of its own, or "faulty"."""
    found = []
    for at in range(3):
        plan = engine.trace(lambda s, at=at: s[at], {"s": Input(SHARED, 3, missing=True)}, "bob")
        alice, bob, carol = await feed(parties, plan, secrets)
        assert alice is None and carol is None
        found.append("faulty" if isinstance(bob, engine.RangeError) else f"{bob:.4f}")
    return found


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("1.faulty", ["6.0000", "faulty", "nan"]),  # An overflow was then a mark on its element.
        ("2", ["6.3750", "faulty", "nan"]),  # A division by zero.
        ("2.faulty", ["faulty"] * 3),  # An overflow in the second element.
    ],
)
async def test_stored_faults_still_raise(parties, tmp_path, kind, expected):
    secrets = samples(kind)
    assert secrets[0].marks == ("fault", "nan")
    assert isinstance((await reveal(parties, secrets))[1], engine.RangeError)
    assert await elements(parties, secrets) == expected
    for secret in secrets:
        secret.save(tmp_path / secret.party)
    assert await elements(parties, [Secret.load(tmp_path / name) for name in NAMES]) == expected


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer", "clear"])
async def test_a_verdict_stays_with_its_secret_in_a_nest_and_through_later_runs(protocol, tmp_path):
    names = NAMES[:2] if protocol.startswith("2pc") else NAMES
    keep = plan_of(lambda x, y: {"good": x * (y / 1e17), "bad": [x * y]}, SHARED)
    later = engine.trace(lambda s: s[1:] + 1, {"s": Input(SHARED, 3)}, SHARED)
    given = {"alice": {"x": X * [1e20, 1, 1]}, "bob": {"y": np.full(3, 1e17)}}

    def stored(name, tree):
        nest = Nest.of(tree)
        files = [f"{name}.{at}" for at in range(len(nest.secrets))]
        for secret, file in zip(nest.secrets, files, strict=True):
            secret.save(tmp_path / file)
        (tmp_path / name).write_bytes(nest.index(files))
        return load_nest(tmp_path / name).tree()

    async def play(name, party):
        tree = stored(name, await party.run(keep, given.get(name)))
        kept = [await party.run(later, {"s": s}) for s in (tree["good"], *tree["bad"])]
        return [(await outcomes(party.reveal(s, to="bob")))[0] for s in kept]

    async with engine.testing.loopback(names, protocol=protocol) as parties:
        alice, (good, bad), *_ = await outcomes(*(play(*each) for each in parties.items()))
    assert alice == [None, None] and isinstance(bad, engine.RangeError)
    np.testing.assert_allclose(good, X[1:] + 1, atol=1e-4)


async def test_a_narrower_range_is_checked_in_secret(parties):
    secrets = await run_all(parties, KEEP)
    narrow = {"s": Input(SHARED, 3, range=(-4, 4))}
    assert isinstance(
        (await feed(parties, engine.trace(abs, narrow, "bob"), secrets))[1], engine.RangeError
    )
    _, inside, _ = await feed(parties, engine.trace(lambda s: s[1:], narrow, "bob"), secrets)
    np.testing.assert_allclose(inside, (X * Y)[1:], atol=1e-6)


async def test_a_fault_stays_with_a_secret(parties):
    secrets = await run_all(parties, KEEP, {"alice": {"x": X * 1e17}, "bob": {"y": Y * 1e17}})
    alice, bob, _ = await reveal(parties, secrets)
    assert alice is None and isinstance(bob, engine.RangeError) and "fault" in secrets[0].marks


async def test_the_wrong_secret_is_refused(parties):
    first, second = await run_all(parties, KEEP), await run_all(parties, KEEP)
    for error in await reveal(parties, [*first[:2], second[2]]):
        assert isinstance(error, engine.MismatchError) and "Secret" in str(error)
    for wrong, text in [(first[0], "alice's part"), (X, "takes a Secret")]:
        *errors, own = await reveal(parties, [*first[:2], wrong])
        assert isinstance(own, engine.InputError) and text in str(own)
        assert_blamed(errors, "carol", "withdrew")
    later = engine.trace(lambda s: s, {"s": Input(SHARED, 3)}, "bob")
    async with engine.testing.loopback(NAMES, ring=64) as others:
        fitting = await run_all(others, KEEP)
        errors = await feed(others, later, [*fitting[:2], first[2]])
        assert all(isinstance(error, engine.MismatchError) for error in errors)
        assert ["ring 256" in str(error) for error in errors] == [False, False, True]


async def test_a_secret_from_other_parties_does_not_name_them(parties):
    async with engine.testing.loopback(["alice", "bob", "rival"]) as others:
        foreign, *_ = await outcomes(*(others[n].run(KEEP, GIVEN.get(n)) for n in others))
    fitting, record = await run_all(parties, KEEP), parties.record("carol")
    own, *errors = await reveal(parties, [foreign, *fitting[1:]])
    assert "rival" in str(own) and all("alice's Secret" in str(error) for error in errors)
    assert record and not any(b"rival" in entry.data for entry in record)


def test_shares_do_not_slip_out():
    secret = Secret.load(sample("alice"))
    assert repr(secret) == f"<Secret {secret.id[:12]}: real (2, 2), alice's part>"
    assert copy.copy(secret) is secret and copy.deepcopy([secret])[0] is secret
    assert not dataclasses.is_dataclass(secret)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        with pytest.raises(engine.InputError, match="save"):
            pickle.dumps(secret, protocol)
    for misuse in (np.asarray, Secret, lambda s: engine.simulate(abs, s)):
        with pytest.raises(engine.InputError, match="Secret"):
            misuse(secret)
    secret.settings["ring"] = 64
    assert secret.settings["ring"] == 128
    with pytest.raises(AttributeError):
        secret.party = "bob"


def test_damage_never_goes_unnoticed(tmp_path):
    good, path = sample("bob").read_bytes(), tmp_path / "damaged"
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for content in [*flipped, b"", good[:-1], good + b"\0"]:
        path.write_bytes(content)
        with pytest.raises(engine.InputError, match="damaged"):
            Secret.load(path)


def test_files_that_cannot_be_used(tmp_path, monkeypatch):
    secret = Secret.load(sample("bob"))
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "absent" / "file", tmp_path / "folder"):
        for use in (secret.save, Secret.load):
            with pytest.raises(engine.InputError, match="Cannot"):
                use(path)
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
    with monkeypatch.context() as patch:
        patch.setattr(secret_module, "FORMAT_VERSION", 99)
        secret.save(tmp_path / "new")
    with pytest.raises(engine.InputError, match="later release"):
        Secret.load(tmp_path / "new")
