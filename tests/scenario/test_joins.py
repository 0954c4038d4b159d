"""Joins, dates and categories in a scenario, as far as they go without connecting."""

import asyncio
import sys

import numpy as np
import pytest

import engine
from engine.compiler.compile import program_of
from engine.errors import ConfigError, InputError, MismatchError
from engine.runtime.party import session_of
from engine.scenario.agreement import agreed_shapes, own_shapes, terms_of
from engine.scenario.check import check_scenario
from engine.scenario.compare import compare_scenario
from engine.scenario.inputs import arguments_of
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from tests.cli.command import JOIN, JOINED, rows_of, write_join

FROM_PLAN = JOIN.replace("rows.py:rows", "p.plan")
PLAIN = """\
parties: [alice, bob, carol]
program: rows.py:rows
inputs:
  people: {owner: alice, %s}
outputs: alice
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_join(tmp_path)

    def load(text=JOIN, inputs=None, party=None):
        (tmp_path / "s.yaml").write_text(text)
        return load_scenario(Options(str(tmp_path / "s.yaml"), {}, inputs or {}, None, party))

    return load


def evaluate(scenario):
    parts = [prepare(scenario, party, Work()) for party in scenario.parties]
    values = {name: value.data for part in parts for name, value in part.values.items()}
    plan = check_scenario(scenario, None).workflow.plan
    return plan(**arguments_of(scenario, plan, values))


def test_the_function_gets_the_joined_table(load):
    assert rows_of(evaluate(load())) == JOINED


def test_compare_is_not_misled_by_the_join_s_random_order(load):
    assert [compare_scenario(load()).line for _ in range(4)] == [None] * 4


def test_one_party_may_own_two_of_three_tables(load, tmp_path):
    (tmp_path / "more.csv").write_text("id,age\n007,1.5\n7,2.5\n")
    third = "      - {owner: alice, key: id, columns: {other: {header: age}}}\noutputs"
    scenario = load(JOIN.replace("outputs", third), {"people.alice.2": str(tmp_path / "more.csv")})
    table = evaluate(scenario)
    assert table["other"][table["matched"]].tolist() == [1.5, 1.5]
    assert table["age"][table["matched"]].tolist() == [30, 30]


def test_a_key_may_span_columns_and_a_table_may_bring_no_others(load, tmp_path):
    (tmp_path / "claims.csv").write_text("member,area\n007,south\nb,south\n")
    text = JOIN.replace("key: id", "key: [id, region]").partition("key: member")[0]
    table = evaluate(load(text + "key: [member, area]}\noutputs: alice"))
    assert table["age"][table["matched"]].tolist() == [40]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("key: id", "kye: id", "s.yaml:6: .*Did you mean 'key'"),
        ("key: id, ", "", "s.yaml:6: `key` of table 1 of people must be"),
        ("key: id", "key: [id, age]", "s.yaml:7: .*this has 1, and the first has 2"),
        ("key: id", "key: id, repeats: true", "s.yaml:7: Only one table"),
        ("owner: bob", "owner: public", "s.yaml:7: .*public"),
        ("[cost]", "[age]", "s.yaml:7: .*already has a column 'age'.*header: age"),
        ("[cost]", "[matched]", "already has a column 'matched'"),
        ("[cost]", "[cost, cost]", "names a column twice"),
        ("      - {owner: bob", "#", "s.yaml:5: `join` lists two or three"),
        ("    join:", "    owner: bob\n    join:", "s.yaml:5: `owner` belongs to one table"),
        ("claims.csv", "absent.csv", "s.yaml:7: .*`shape:`, with its number of rows"),
        ("dtype: integer", "dtype: integer, missing: true", "s.yaml:6: Column 'age'.*only a real"),
        ("dtype: integer", "range: [2020-01-01, 2021-01-01]", "Only with `dtype: date`"),
        ("dtype: integer", "dtype: date, range: [2020-13-01, 2021-01-01]", "must be dates"),
        ("south]", "north]", "must all differ"),
        ("south]", "007]", "in quotes if it is a number"),
        ("south]", "south], range: [0, 5]", "Leave those out"),
    ],
)
def test_a_faulty_join_gets_file_line_and_cause(load, old, new, message):
    with pytest.raises(ConfigError, match=message):
        check_scenario(load(JOIN.replace(old, new)), None)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("hidden,60,north\nhidden,61,north", "line 6 .*repeats.* line 5"),
        (",60,north", "patients.csv:5, column id: The cell is empty"),
        ("hidden,777,north", "line 5 .*'age' is outside"),
    ],
)
def test_only_the_owner_meets_a_faulty_row_and_no_cell_is_quoted(load, tmp_path, row, message):
    with (tmp_path / "patients.csv").open("a") as file:
        file.write(row)
    scenario = load(JOIN.replace("key: id", "key: id, range: [0, 120]"))
    with pytest.raises(InputError, match=f"(?s)s.yaml:6: alice cannot.*{message}") as caught:
        prepare(scenario, "alice", Work())
    text = str(caught.value).replace(str(tmp_path), "")
    assert "hidden" not in text
    assert "777" not in text
    assert list(prepare(scenario, "bob", Work()).values) == ["people.bob"]


def test_a_number_of_rows_stands_in_for_an_absent_table(load):
    digest = check_scenario(load(), None)[0].digest
    for shape in "5", "[5]":
        elsewhere = JOIN.replace("claims.csv", f"absent.csv, shape: {shape}")
        assert check_scenario(load(elsewhere), None)[0].digest == digest
    with pytest.raises(InputError, match=r"shape is \[5\], where \[9\]"):
        check_scenario(load(JOIN.replace("claims.csv", "claims.csv, shape: 9")), None)


def test_input_names_a_table_or_with_a_party_the_join(load):
    assert load(inputs={"people": "x.csv"}, party="bob").options.inputs == {"people.bob": "x.csv"}
    for party in None, "carol":
        with pytest.raises(ConfigError, match=r"Name a table: people\.alice, people\.bob"):
            load(inputs={"people": "x.csv"}, party=party)
    with pytest.raises(ConfigError, match="twice"):
        load(inputs={"people": "x.csv", "people.bob": "y.csv"}, party="bob")


def test_a_plan_file_completes_the_tables_and_cannot_be_contradicted(load, tmp_path):
    check_scenario(load(), tmp_path / "p.plan")
    bare = FROM_PLAN.replace(", columns: [cost], repeats: true", "")
    for text in FROM_PLAN, bare.replace("{dtype: integer}", "{}"):
        assert rows_of(evaluate(load(text))) == JOINED
    for old, new, message in [
        ("repeats: true", "repeats: false", "`repeats` of people.bob is True"),
        ("[cost]", "[price]", r"`columns` of people.bob is \['cost'\]"),
        ("dtype: integer", "dtype: real", "`dtype` of age is integer"),
        ("south]", "south, west]", "`range` of region"),
        ("owner: bob", "owner: carol", "no input 'people.carol'"),
    ]:
        with pytest.raises(ConfigError, match=message):
            check_scenario(load(FROM_PLAN.replace(old, new)), None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"[north, south]": "[south, north]"}, "the categories of people.region"),
        ({"{categories: [north, south]}": "{dtype: integer, range: [0, 1]}"}, "the categories"),
        ({"key: id": "key: [a, b]", "key: member": "key: [member, cost]"}, "number of key columns"),
        ({"dtype: integer": "dtype: date"}, "whether people.age holds dates"),
    ],
)
async def test_parties_compare_what_the_plan_does_not_hold(load, changes, message):
    ours, text = load(), JOIN
    announced = {p: own_shapes(ours, p, prepare(ours, p, Work()).values) for p in ours.parties}
    assert agreed_shapes(ours, announced) == {"people.alice": (3,), "people.bob": (5,)}
    for old, new in changes.items():
        text = text.replace(old, new)
    terms = dict.fromkeys(ours.parties, terms_of(ours)) | {"carol": terms_of(load(text))}
    async with engine.testing.loopback(ours.parties) as parties:
        jobs = (
            session_of(parties[p]).announce("run", announced[p], "shapes", terms[p])
            for p in parties
        )
        for error in await asyncio.gather(*jobs, return_exceptions=True):
            assert isinstance(error, MismatchError) and message in str(error)
            assert "carol" in str(error)


@pytest.mark.parametrize(
    ("keys", "values", "dtype", "range"),
    [
        ("column: day, dtype: date, dates: dmy", [31, 1], "integer", (-25567, 84005)),
        (
            "column: day, dtype: date, dates: mdy, range: [1970-01-01, 1970-12-31]",
            [1, 31],
            "integer",
            (0, 364),
        ),
        ("column: area, categories: [north, south], missing: true", [1, np.nan], "real", (0, 1)),
        ("column: cost, decimal: ','", [1.234, 2.345], "real", None),
    ],
)
def test_an_ordinary_input_takes_the_reader_s_options(load, tmp_path, keys, values, dtype, range):
    (tmp_path / "t.csv").write_text("day;area;cost\n01/02/1970;south;1,234\n02/01/1970;;2,345\n")
    part = prepare(load(PLAIN % f"file: t.csv, {keys}"), "alice", Work())
    np.testing.assert_array_equal(part.values["people"].data, values)
    ((_, spec),) = program_of(part.workflow.plan).inputs
    assert (spec.dtype, spec.range) == (dtype, range and (range,))


def test_a_value_may_be_a_date_or_a_category(load):
    for keys, value in ("1970-01-03, dtype: date", 2), ("b, categories: [a, b]", 1):
        assert (
            prepare(load(PLAIN % f"value: {keys}"), "alice", Work()).values["people"].data == value
        )
    with pytest.raises(InputError, match=r"outside the declared range.*Set `range`"):
        prepare(load(PLAIN % "value: 9999-12-31, dtype: date"), "alice", Work())
