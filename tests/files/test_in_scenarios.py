"""Files that invite a misreading, each given to a scenario."""

import logging
import sys

import numpy as np
import pytest

from engine.errors import ConfigError, InputError
from engine.files.read import Dialect
from engine.scenario.entries import DIALECT_KEYS
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from tests.cli.command import hushring, write_payroll
from tests.scenario.test_joins import evaluate

PLAIN = "{owner: alice, file: a.csv, %s}"
JOIN = """{join: [{owner: alice, file: a.csv, key: id, %s},
    {owner: bob, file: b.csv, key: id, repeats: true}]}"""
LEDGER = "id,v\na,10\nb,25\nc,30\nd,7\n"
PARTS = [10, 25, 30, 7]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(entry, ours, theirs=""):
        (tmp_path / "a.csv").write_bytes(ours if isinstance(ours, bytes) else ours.encode())
        (tmp_path / "b.csv").write_text(theirs, "utf-8")
        (tmp_path / "same.py").write_text("def same(t):\n    return t\n")
        head = "parties: [alice, bob, carol]\nprogram: same.py:same\noutputs: alice\n"
        (tmp_path / "s.yaml").write_text(f"{head}inputs:\n  t: {entry}\n")
        return load_scenario(Options(str(tmp_path / "s.yaml"), {}, {}, None, None))

    return load


@pytest.mark.parametrize(
    ("ours", "theirs", "key", "matches"),
    [
        ("id\n北区仓\n南区仓\n".encode("gbk"), "id\n北区仓\n南区仓\n", "encoding: gbk", 2),
        ("id\nŁódź\nPlzeň\n".encode("cp1250"), "id\nŁódź\nPlzeň\n", "encoding: cp1250", 2),
        ("id\nZoë\n".encode("cp1252"), "id\nZoë\n", "encoding: windows-1252", 1),
        ("id\n7\n".encode("utf-16-le"), "id\n7\n", "encoding: utf-16le", 1),
        ("id\n1001.0\n1002.0\n007\n", "id\n1001\n1002\n7\n", "ids: numbers", 2),
        ("id\n1e+05\n", "id\n100000\n", "ids: numbers", 1),
        ("id\n250.0\n", "id\n250\n250\n", "ids: text", 0),
        ("id\n1\nNULL\n", "id\n1\n", "na: text", 1),
    ],
)
def test_doubtful_keys_are_refused_until_a_key_settles_them(load, ours, theirs, key, matches):
    with pytest.raises(InputError, match=f"a.csv.*`{key.partition(':')[0]}"):
        evaluate(load(JOIN % "", ours, theirs))
    assert evaluate(load(JOIN % key, ours, theirs))["matched"].sum() == matches


def test_null_does_not_match_null(load):
    with pytest.raises(InputError, match=r"a\.csv:3, column id: .*key cannot be missing"):
        evaluate(load(JOIN % "", "id\n1\nNULL\n", "id\n1\nNULL\nNULL\n"))


@pytest.mark.parametrize(
    "ours",
    [
        "id,note\nZürich,\nK8,caf".encode() + b"\xe9\n",
        "id\nZürich\u200b\n\u202aK8\u202c\n",
        "id\n Zu\u0308rich\nK8\xa0\n",
    ],
)
def test_keys_that_look_the_same_match(load, ours):
    assert evaluate(load(JOIN % "", ours, "id\nZürich\nK8\n"))["matched"].sum() == 2


@pytest.mark.parametrize(
    ("content", "keys", "values"),
    [
        ("branch,v\n東京支店,2\n大阪支店,3\n".encode("shift_jis"), "", [2, 3]),
        ("Leistungen für 2026\n\nid,v\na,2\nb,3\n".encode("cp1252"), "", [2, 3]),
        ("id\tv\r\na\t2\r\nb\t3\r\n".encode("utf-16"), "", [2, 3]),
        ("id,v\n1,2.5\n2,.\n3,4\n", "missing: true", [2.5, np.nan, 4]),
        ('id,v\n1," $1,200.50 "\n2, $-   \n3, $(20.00)\n', "", [1200.5, 0, -20]),
        (f"note,v\n{'x' * 200_000},1\n", "", [1]),
        ("id\tv\na\t1.234\nb\t2.500\n", "", [1.234, 2.5]),
        ("id,v\na,1\nb,0\nc,1\nd,2\ne,1\n", "", [1, 0, 1, 2, 1]),
        ("id,v\nTotal,5\nShell,0\nEni,0\nBP,5\n", "", [5, 0, 0, 5]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_reads_only_one_way_needs_no_key(load, content, keys, values):
    np.testing.assert_array_equal(evaluate(load(PLAIN % f"column: v, {keys}", content)), values)


@pytest.mark.parametrize(
    ("content", "keys", "settling", "values"),
    [
        (LEDGER + ",72\n", "column: v", "totals: skip", PARTS),
        (LEDGER + "All,72\n", "column: v", "totals: skip", PARTS),
        (LEDGER + "All,72\n", "column: v", "totals: data", [*PARTS, 72]),
        (LEDGER + "Total,72\nSource: ledger,\n", "column: v, missing: true", "totals: skip", PARTS),
        (LEDGER + "合計,72\nAverage,18\nSource: ledger\n", "column: v", "totals: skip", PARTS),
        (
            LEDGER + "Nord,72\ne,1\nf,2\nSüd,3\nAlle,75\n",
            "column: v",
            "totals: skip",
            [*PARTS, 1, 2],
        ),
        (LEDGER + ",72\ne,1\n", "column: v", "totals: skip", [*PARTS, 1]),
        ("k,v\na,1\nSubtotal,1\nb,5\nc,9\n", "column: v", "totals: skip", [1, 5, 9]),
        ("k,v\na,33.33\nb,33.33\nc,33.33\nz,100\n", "column: v", "totals: skip", [33.33] * 3),
        ("k,v\n1,4\n2,5\n3,7\nAll,16\n", "", "totals: skip", [[1, 4], [2, 5], [3, 7]]),
        ("k\tv\tr\na\t1.234\t0,5\nb\t12.500\t0,25\n", "column: v", "decimal: ','", [1234, 12500]),
        (
            '"u"\t"v"\t"n"\n"1"\t10\t1.5\t""\n"2"\t20\t2\t""\n',
            "column: v",
            "row_names: true",
            [1.5, 2],
        ),
        ('k\tv\n"Big box\t1\nbolt\t2\npipe 12"\t3\n', "column: v", "quotes: false", [1, 2, 3]),
        ('k\tv\n"a\tb\nc"\t3\n', "column: v", "quotes: true", [3]),
        ("age height\n34 178\n 51  165\n", "", "delimiter: ' '", [[34, 178], [51, 165]]),
        ("net pay\n34 178\n", "", 'delimiter: "\\t"', [[34178]]),
        ("1,2\n3,4\n", "", "header_row: 0", [[1, 2], [3, 4]]),
        ("2023,2024\n3,4\n", "", "header_row: 1", [[3, 4]]),
        ("1,2\nk,v\n3,4\n", "column: v", "header_row: 2", [4]),
        ("v\n1\n\n2\n", "column: v, missing: true", "empty_rows: skip", [1, 2]),
        ("v\n1\n\n2\n", "column: v, missing: true", "empty_rows: data", [1, np.nan, 2]),
        ("v\n31/01/70\n", "column: v, dtype: date", "first_year: 1950", [30]),
    ],
)
def test_a_doubt_is_refused_until_its_key_settles_it(load, content, keys, settling, values):
    with pytest.raises(InputError, match=f"a.csv.*`{settling.partition(':')[0]}"):
        evaluate(load(PLAIN % keys, content))
    found = evaluate(load(PLAIN % ", ".join(filter(None, (settling, keys))), content))
    np.testing.assert_array_equal(found, values)


def test_an_integer_that_a_spreadsheet_shortened_is_refused(load):
    with pytest.raises(InputError, match=r"a\.csv:2, column v: .*digits are lost"):
        evaluate(load(PLAIN % "column: v, dtype: integer", "id,v\na,1.23457E+11\n"))


def test_an_unknown_encoding_is_refused(load):
    with pytest.raises(ConfigError, match=r"s\.yaml:5: `encoding` must be"):
        load(PLAIN % "encoding: ansi-ish", "")


def test_a_scenario_has_every_key_of_the_readers():
    assert Dialect._fields == DIALECT_KEYS


def test_only_the_owner_is_told_what_was_read(load, caplog, tmp_path):
    scenario = load(PLAIN % "column: v, totals: skip", f"Sales\n\n{LEDGER}\nAll,72\nSource,\n")
    caplog.set_level(logging.INFO, "engine.files")
    prepare(scenario, "bob", Work())
    assert not caplog.messages
    prepare(scenario, "alice", Work())
    assert caplog.messages == [
        f"Read {tmp_path / 'a.csv'}: 4 rows of 'v'; skipped title line 1; skipped empty line 8; "
        "skipped total line 9; skipped note line 10."
    ]


@pytest.mark.long
@pytest.mark.parametrize("command", ["check", "run"])
def test_the_commands_say_what_was_read(tmp_path, command):
    assert "bob.csv: 3 rows of 'age', 'grade'." in hushring(command, write_payroll(tmp_path)).stderr
