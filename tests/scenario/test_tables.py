import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError
from engine.graph.ir import DType
from engine.tables.read import Reading, read_array

CLEAN = "name,age,salary\nZoë,34,52000.5\nLee,51,-1200\n"
AGE_AND_SALARY = {"columns": ("age", "salary")}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_array(tmp_path / "t.csv", Reading(**options))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n\n,,\n"),
        "Payroll, 2024\n\n" + CLEAN.upper(),
        "sep=;\nname;age;salary\nZoë;34;52.000,5\nLee;51;-1.200\n",
        'salary,name,age\n"52,000.5" ,"Zoë,\nM",34\n"-1,200",Lee,51',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text, encoding):
    assert read(text, encoding, **AGE_AND_SALARY).tolist() == [[34, 52000.5], [51, -1200]]


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_what_pandas_writes_comes_back_exactly(read, separator):
    values = np.random.default_rng(1).normal(size=(50, 3)) * [1e-9, 1, 1e17]
    values[7, 1] = np.nan
    frame = pd.DataFrame(values, columns=["a", "b", "c"])
    mark = "," if separator == ";" else "."
    text = frame.to_csv(index=False, sep=separator, decimal=mark)
    np.testing.assert_array_equal(read(text, missing=True), values)
    column = frame["b"].to_csv(index=False)
    np.testing.assert_array_equal(read(column, column="b", missing=True), values[:, 1])


def test_a_table_of_reals_needs_no_header(read):
    assert read("1.5,2\n3,4\n").tolist() == [[1.5, 2], [3, 4]]


def test_integers_and_booleans_are_exact(read):
    integers = read("n\n4611686018427387903\n2.0\n1e3\n", column="n", dtype=DType.INTEGER)
    assert integers.tolist() == [2**62 - 1, 2, 1000]
    flags = read("b\nTRUE\nno\n1\n", column="b", dtype=DType.BOOLEAN)
    assert (flags.dtype, flags.tolist()) == (bool, [True, False, True])


def test_decimal_settles_an_ambiguous_number(read):
    assert read("a;b\n1,234;1\n", decimal=",")[0, 0] == 1.234
    assert read("a;b\n1,234;1\n", decimal=".")[0, 0] == 1234


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1;1,234\n", {}, "t.csv:2, column b: .*`decimal:"),
        ("a;b\n1;1.234\n", {}, "t.csv:2, column b: .*`decimal:"),
        ("a;b\n1,5;2.5\n", {}, "t.csv:2, column b: .*decimal mark"),
        ("a,b\n1,\n", {}, "t.csv:2, column b: .*missing: true"),
        ("a,b\n1,inf\n", {}, "not a finite number"),
        ("a,b\n1,1e999\n", {}, "not a finite number"),
        ("a,b\n1,1_000\n", {}, "not a finite number"),
        ("a,b\n1,2\n1,2,5\n", {}, "t.csv:3: .*3 cells"),
        ('a,b\n1,"2\n3,4\n', {}, "t.csv:2: .*quotes"),
        ("1,2\n3,4\n", {}, "header or data"),
        (",a\n0,1.5\n", {}, "header or data"),
        ("a\n1\n\n2\n", {"missing": True}, "t.csv:3: This empty row"),
        ("a\n2.5\n", {"dtype": DType.INTEGER}, "not a whole number"),
        ("a\n1e30\n", {"dtype": DType.INTEGER}, "64 bits"),
        ("a\n2\n", {"dtype": DType.BOOLEAN}, "none of true"),
        ("a,a\n1,2\n", {"column": "a"}, "More than one column"),
        (CLEAN, {"column": "salery"}, "t.csv:1: .*Did you mean 'salary'"),
        (CLEAN + "Total,85,50800.5\n", AGE_AND_SALARY, "t.csv:4: .*a total"),
        ("a,b\n", {}, "no rows"),
        ("\n", {}, "is empty"),
        ("PK\x03\x04\0\0", {}, "Save it as CSV"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_an_error_quotes_no_cell(read):
    with pytest.raises(InputError) as caught:
        read("a\nconfidential\n")
    assert "confidential" not in str(caught.value)


def test_npy_holds_numbers_and_never_objects(tmp_path):
    file = tmp_path / "a.npy"
    np.save(file, np.arange(6).reshape(1, 2, 3))
    assert read_array(file, Reading()).tolist() == [[[0, 1, 2], [3, 4, 5]]]
    with pytest.raises(InputError, match="no named columns"):
        read_array(file, Reading(column="a"))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        read_array(file, Reading())
    np.save(file, np.array([{}]))
    with pytest.raises(InputError, match=r"not a \.npy file of numbers"):
        read_array(file, Reading())
