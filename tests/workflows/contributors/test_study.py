"""Contributors from Python, over real sockets, against pandas."""

import asyncio
import errno
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

import engine
from engine.net.identity import fingerprint, read_certificate, write_identity
from engine.ring.array import RingArray
from engine.workflows.contributors import running
from engine.workflows.contributors.form import split
from engine.workflows.workflow import Context
from tests.workflows.contributors.survey import (
    COLUMNS,
    FIRMS,
    ROWS,
    Survey,
    assert_totals,
    pooled,
    staff_of,
    totals,
)

long = pytest.mark.long
PROTOCOLS = ["3pc", "2pc-dealer", pytest.param("2pc", marks=long)]


@pytest.fixture
def survey(tmp_path):
    return Survey(tmp_path)


def assert_all(ends, kind, text):
    assert all(type(end) is kind and text in str(end) for end in ends), ends


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_study_equals_pandas_and_runs_once(tmp_path, protocol):
    survey = Survey(tmp_path, protocol)
    await survey.gather(FIRMS[1:])
    assert_totals(await survey.run(audit=tmp_path / "{party}.audit"), FIRMS[1:])
    for party in survey.parties:
        assert survey.study.attendance(party) == (FIRMS[1:], {"acme": "it submitted nothing"})
        assert sorted(os.listdir(survey.inbox(party))) == ["closed.json", "study.json"]
        with pytest.raises(engine.StudyError, match="closed"):
            await survey.study.collect(survey.config, party).__aenter__()
    assert_all(await survey.ends(), engine.StudyError, "closed")

    line = json.loads((tmp_path / "south.audit").read_text().splitlines()[-2])
    assert (line["job"], line["outputs"]["result.rows"]["to"]) == ("workflow: run", ["north"])
    shown = {x: fingerprint(read_certificate(tmp_path / f"{x}.crt")) for x in FIRMS[1:]}
    assert (line["contributors"], line["left_out"]) == (shown, ["acme"])
    assert (line["approved"], line["ending"]) == (survey.study.digest(survey.config), "success")


async def test_opened_rows_leave_no_gaps_and_a_party_may_bring_its_own(tmp_path):
    def raised(staff, rise, floor):
        return staff.assign(pay=staff["pay"] * rise + floor).head(9)

    more = {"rise": engine.Input("south", ())}
    survey = Survey(tmp_path, fn=raised, more=more, state={"floor": 5.0})
    await survey.gather()
    first, *others = await survey.ends({"south": {"rise": 1.5, "floor": 6.0}})
    assert "one of the study's terms" in str(others[0]) and isinstance(first, engine.PeerError)
    result = await survey.run({"south": {"rise": 1.5}})
    table = pooled({firm: staff_of(firm) for firm in FIRMS}).astype({"sex": "category"})
    expected = raised(table, 1.5, 5.0).reset_index(drop=True)
    pd.testing.assert_frame_equal(result, expected, rtol=1e-15)


async def test_the_parties_are_up_one_at_a_time_and_the_latest_submission_counts(survey):
    await survey.gather()
    later = staff_of("acme", seed=1)
    for party in survey.parties[:2]:
        async with survey.collecting(party):
            with pytest.raises(engine.PeerError, match=r"(?s)reach west.*same data again"):
                await survey.submit("acme", later, wait=0.01)
    (pending,) = survey.directory.glob("acme.*.pending")
    assert pending.stat().st_mode & 0o777 == 0o600
    waiting = asyncio.create_task(survey.submit("acme", later))
    await asyncio.sleep(0.05)
    async with survey.collecting("west"):
        receipts = await waiting
    assert [x.party for x in receipts] == survey.parties and not pending.exists()
    assert len({x.submission for x in receipts}) == 1
    assert_totals(await survey.run(), {firm: staff_of(firm) for firm in FIRMS} | {"acme": later})


async def test_who_is_left_out_and_why(survey):
    await survey.gather(FIRMS[:3])
    async with survey.collecting("north", "south"):
        for firm in "birch", "delta":
            with pytest.raises(engine.PeerError):
                await survey.submit(firm, wait=0.01)
    damaged = survey.inbox("south") / "cedar.share"
    damaged.write_bytes(damaged.read_bytes()[:-1])
    ends = await survey.ends()
    for text in (
        "Only 1 of 4 contributors",
        "birch: the parties hold different versions",
        "cedar: its share is damaged at south",
        "delta: its submission did not reach west",
    ):
        assert_all(ends, engine.StudyError, text)
    await survey.gather(FIRMS[1:])
    assert_totals(await survey.run(), FIRMS)


def one_element(name, value, row=1):
    def change(arrays):
        data = arrays[name].data.copy()
        data[row] = RingArray.from_ints(value, arrays[name].width).data
        return {name: RingArray(data, arrays[name].width)}

    return change


CHEATS = {
    "one last place too high": one_element("pay", (10**6 << 80) + 1),
    "too low": one_element("years", 0),
    "no category": one_element("sex", 2),
    "right in its low bits": one_element("years", 5 + (1 << 200)),
    "half the ring": one_element("years", 1 << 255),
    "just under half the ring": one_element("years", (1 << 255) - 1),
    "beneath a NaN": one_element("pay", -1, row=0),
    "in a row that does not count": one_element("years", 61, row=ROWS - 1),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "cheat", [x if x == "right in its low bits" else pytest.param(x, marks=long) for x in CHEATS]
)
async def test_a_value_out_of_range_leaves_its_contributor_out(tmp_path, protocol, cheat):
    survey = Survey(tmp_path, protocol)
    await survey.gather(["acme", "cedar", "delta"])
    async with survey.collecting():
        await survey.cheat("birch", CHEATS[cheat])
    assert_totals(await survey.run(), ["acme", "cedar", "delta"])
    assert "outside its range" in survey.study.attendance("south").left_out["birch"]


async def test_the_ends_of_a_range_pass_and_shares_that_do_not_fit_fail(survey, monkeypatch):
    ends = pd.DataFrame({"pay": [10, 1e6], "years": [60, 1], "sex": ["m", "f"]})
    await survey.gather(["cedar"])
    async with survey.collecting():
        await survey.submit("acme", ends)

        def mixed(arrays, seed, parties):
            return split(arrays, seed, parties) | {"west": split(arrays, b"x", parties)["west"]}

        with monkeypatch.context() as patch:
            patch.setattr("engine.workflows.contributors.submitting.split", mixed)
            await survey.submit("birch")
    assert_all(await survey.ends(), engine.StudyError, "birch: a value is outside its range, or")
    await survey.gather(["delta"])
    tables = {"acme": ends, "cedar": staff_of("cedar"), "delta": staff_of("delta")}
    assert_totals(await survey.run(), tables)


async def test_what_the_parties_refuse(survey, tmp_path):
    async with survey.collecting():
        with pytest.raises(engine.InputError, match="allows 6"):
            await survey.submit("acme", pd.concat([staff_of("delta")] * 2))
        with pytest.raises(engine.InputError, match="row 0, 'years' is outside"):
            await survey.submit("acme", staff_of("acme").assign(years=99))
        with pytest.raises(engine.PeerError, match="a share has"):
            await survey.cheat("acme", lambda x: {"pay": x["pay"][[0] * 50]})
        with pytest.raises(engine.ConfigError, match="not the approved"):
            await survey.submit("acme", approve="0" * 64)
        for other in survey.another(lambda staff: staff), survey.another(min_contributors=1):
            with pytest.raises(engine.MismatchError, match="collects for another study"):
                await other.submit(survey.config, "acme", {"staff": staff_of("acme")})
        forged = {"acme": str(write_identity("acme", tmp_path / "stranger").certificate)}
        with pytest.raises(engine.PeerError, match="turned us away"):
            await survey.study.submit(
                survey.config | {"contributors": forged}, "acme", {"staff": staff_of("acme")}
            )
        assert not list(tmp_path.glob("*/*.share"))
        await survey.submit("acme", approve=survey.study.digest(survey.config))
    assert len(list(tmp_path.glob("*/*.share"))) == 3


async def test_shares_serve_no_other_plan(survey):
    await survey.gather()
    honest, survey.study = survey.study, survey.another(lambda staff: staff)
    assert_all(await survey.ends(), engine.ConfigError, "submitted to another study")
    for party in survey.parties:  # Not even with the inbox relabelled.
        file = survey.inbox(party) / "study.json"
        digests = (x.digest(survey.config) for x in (honest, survey.study))
        file.write_text(file.read_text().replace(*digests))
    assert_all(await survey.ends(), engine.StudyError, "Only 0 of 4")


async def test_a_run_waits_for_a_party_that_still_collects(survey):
    await survey.gather(FIRMS[:3])

    async def take_part(me):
        if me == "west":
            async with survey.collecting("west"):
                await asyncio.sleep(0.2)
        async with engine.connect(survey.config, me) as party:
            return await survey.study.run(party)

    result, *_ = await asyncio.gather(*map(take_part, survey.parties))
    assert_totals(result, FIRMS[:3])


async def test_a_run_that_broke_off_can_only_be_repeated(tmp_path, monkeypatch):
    def above(staff, limit):
        return totals(staff[staff["years"] > limit])

    survey = Survey(tmp_path, fn=above, more={"limit": engine.Input("west", (), int)})
    await survey.gather()
    late = {x: (survey.inbox(x) / "acme.share").rename(tmp_path / x) for x in survey.parties}
    with monkeypatch.context() as patch:  # As if every party died just before it closed.
        patch.setattr(running.Inbox, "close", lambda _: None)
        await survey.run({"west": {"limit": 0}})
    with pytest.raises(engine.StudyError, match="takes no more submissions"):
        await survey.gather(["acme"])
    for party, file in late.items():
        file.rename(survey.inbox(party) / "acme.share")
    assert "same inputs of your own" in str((await survey.ends({"west": {"limit": 9}}))[2])
    (file := survey.inbox("north") / "birch.share").rename(tmp_path / "birch")
    assert_all(await survey.ends({"west": {"limit": 0}}), engine.StudyError, "only its submissions")
    (tmp_path / "birch").rename(file)
    assert_totals(await survey.run({"west": {"limit": 0}}), FIRMS[1:])


async def test_a_result_that_cannot_be_kept_is_not_lost(survey, tmp_path):
    def keep(result):
        if result is not None:
            raise OSError("full")

    async def take_part(party):
        context = Context(party, "study", None, lambda *_: None, "study: ")
        return await survey.study.under(None, []).perform(context, {}, keep)

    async def then_another_job(party):
        result = await survey.study.run(party)
        assert survey.study.attendance(party).included == FIRMS
        await party.run(engine.trace(lambda: 1, {}, "north"))
        return result

    await survey.gather()
    north, *others = await survey.together(take_part)
    assert isinstance(north, OSError) and others == [None, None]
    result, *_ = await survey.together(then_another_job, audit=tmp_path / "{party}.audit")
    assert_totals(result, FIRMS)
    assert json.loads((survey.inbox("west") / "closed.json").read_text())["own_inputs"] == ""
    line = json.loads((tmp_path / "west.audit").read_text().splitlines()[-1])
    assert (line["kind"], line["approved"], line["contributors"]) == ("run", None, {})


async def test_a_noisy_result_is_handed_out_only_as_the_study_closes(tmp_path):
    def noisy(staff):
        return staff["years"].sum() + engine.random.normal()

    async def take_part(party):
        def keep(result):
            if party.name == "south":
                raise OSError("full")
            return result

        context = Context(party, "study", None, lambda *_: None, "study: ")
        return await survey.study.under(None, []).perform(context, {}, keep)

    survey = Survey(tmp_path, fn=noisy)
    await survey.gather()
    north, south, west = await survey.together(take_part)
    assert isinstance(south, OSError)
    assert_all([north, west], engine.StudyError, "Run it again")
    years = sum(staff_of(firm)["years"].sum() for firm in FIRMS)
    assert await survey.run() == pytest.approx(years, abs=7)
    assert_all(await survey.ends(), engine.StudyError, "closed")


async def test_one_closed_inbox_keeps_the_study_closed(survey, tmp_path):
    await survey.gather()
    for party in "north", "south":
        shutil.copytree(survey.inbox(party), tmp_path / party)
    await survey.run()
    for party in "north", "south":
        shutil.rmtree(survey.inbox(party))
        (tmp_path / party).rename(survey.inbox(party))
    assert_all(await survey.ends(), engine.StudyError, "west has seen it run")


async def test_a_full_disk_loses_nothing(survey, monkeypatch):
    await survey.gather()
    real = os.fsync

    def fsync(descriptor):
        drafts = (x.stat().st_ino for x in survey.inbox("south").glob(".*.draft"))
        if os.fstat(descriptor).st_ino in drafts:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor)

    before, later = (survey.inbox("south") / "acme.share").read_bytes(), staff_of("acme", seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.delattr("fcntl.F_FULLFSYNC", raising=False)
        async with survey.collecting():
            with pytest.raises(engine.PeerError, match=r"south refused.*No space left"):
                await survey.submit("acme", later)
        assert (survey.inbox("south") / "acme.share").read_bytes() == before
        north, south, _ = await survey.ends()
        assert "No space left" in str(south) and north.peer == "south"
    async with survey.collecting("south"):  # The others have sealed without it.
        await survey.submit("acme", later)
    assert_totals(await survey.run(), {firm: staff_of(firm) for firm in FIRMS} | {"acme": later})


@long
async def test_a_store_is_filled_before_anyone_submits(tmp_path):
    survey, store = Survey(tmp_path, "2pc"), tmp_path / "{party}.store"
    filled = await survey.together(survey.study.preprocess, store=store)
    assert filled[0].offline.bytes
    await survey.gather(FIRMS[:3])
    assert_totals(await survey.run(store=store), FIRMS[:3])


@pytest.mark.parametrize("parties", ["ab", "abc"])
def test_any_shares_but_one_are_uniform_and_all_add_up(parties):
    secret = RingArray.from_ints(np.zeros(4096, int), 64)
    shares = split([secret, secret], b"seed", parties)
    words = [np.frombuffer(share, np.uint64) for share in shares.values()]
    assert not sum(words).any()
    for lacking in range(len(parties)):
        seen = [x for at, x in enumerate(words) if at != lacking]
        for view in *seen, sum(seen), seen[0][:4096] - seen[0][4096:], seen[0] - 2 * seen[-1]:
            bits = np.unpackbits(view.view(np.uint8)).reshape(-1, 64)
            assert np.abs(bits.mean(0) - 0.5).max() < 6 * 0.5 / np.sqrt(len(bits))


async def test_the_same_data_gets_new_shares_each_time(survey):
    seen = set()
    for _ in range(2):
        await survey.gather(["acme"])
        seen |= {file.read_bytes()[-200:-32] for file in survey.directory.glob("*/acme.share")}
    assert len(seen) == 6


TABLE = engine.tables.Input("contributors", 5, COLUMNS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"contributors": "acme"}, "a list of names"),
        ({"contributors": ["a", "A", "b"]}, "twice"),
        ({"contributors": ["a", "b", "../c"]}, "cannot name a contributor"),
        ({"contributors": ["a", "b"]}, "min_contributors is 3"),
        ({"outputs": "acme"}, "'acme' is no party"),
        ({"inputs": {"x": engine.Input("contributors", 3)}}, "'contributors' is no party"),
        ({"inputs": {"x": engine.Input("north", 3)}}, "no table for these"),
        ({"inputs": {"x": engine.tables.Input("contributors", 5, ["contributor"])}}, "Rename"),
        ({"inputs": {"x": TABLE, "y": engine.Input(engine.SHARED, 3)}}, "no shared input"),
        ({"inputs": {"x": TABLE, "y": engine.Input(engine.PUBLIC, 3)}}, "Put it in state"),
    ],
)
def test_an_unsound_study_is_refused(change, message):
    given = {"inputs": {"x": TABLE}, "outputs": "north", "contributors": FIRMS, **change}
    with pytest.raises(engine.InputError, match=message):
        engine.workflows.Study(lambda x, y=0: x, **given)
