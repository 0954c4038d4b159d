import csv

import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError
from engine.files.read import Column, Dialect, read_array, read_columns

CLEAN = "name,age,salary\nZoë,34,52000.5\nLee,51,-1200\n"
AGE_AND_SALARY = {"column": ("age", "salary")}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", column=(), dialect=None, **cells):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_array(tmp_path / "t.csv", column, Column("", **cells), dialect or Dialect())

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
    dialect = Dialect(encoding="utf-16le" if encoding == "utf-16-le" else None)
    found = read(text, encoding, dialect=dialect, **AGE_AND_SALARY)
    assert found.tolist() == [[34, 52000.5], [51, -1200]]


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


def test_a_name_of_three_words_is_no_date(read):
    assert read("net pay usd,tax year 2024\n1,2\n").tolist() == [[1, 2]]


def test_a_table_of_reals_needs_no_header(read):
    assert read("1.5,2\n3,4\n").tolist() == [[1.5, 2], [3, 4]]


def test_integers_and_booleans_are_exact(read):
    integers = read("n\n4611686018427387903\n2.0\n1e3\n", column="n", dtype="integer")
    assert integers.tolist() == [2**62 - 1, 2, 1000]
    flags = read("b\nTRUE\nno\n1\n", column="b", dtype="boolean")
    assert (flags.dtype, flags.tolist()) == (bool, [True, False, True])


def test_decimal_settles_an_ambiguous_number(read):
    assert read("a;b\n1,234;1\n", dialect=Dialect(decimal=","))[0, 0] == 1.234
    assert read("a;b\n1,234;1\n", dialect=Dialect(decimal="."))[0, 0] == 1234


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
        ("a\n2.5\n", {"dtype": "integer"}, "fraction"),
        ("a\n1e30\n", {"dtype": "integer"}, "64 bits"),
        ("a\n2\n", {"dtype": "boolean"}, "none of true"),
        ("a,a\n1,2\n", {"column": "a"}, "More than one column"),
        (CLEAN, {"column": "salery"}, "t.csv:1: .*Did you mean 'salary'"),
        (CLEAN + "Total,85,50800.5\n", AGE_AND_SALARY, "t.csv:4: .*a total"),
        ("a,b\n", {}, "no rows"),
        ("a,b\n1,2\n3\n", {}, "t.csv:3: .*1 cells"),
        ("a,b\n1,2\na,b\n", {}, "t.csv:3: .*repeats the header"),
        ("1,2\na,b\n3,4\n", {"column": "b"}, "data above this header"),
        ("a\n9007199254740993\n", {}, "t.csv:2, column a: .*dtype: integer"),
        ("a\n9007199254740993\nNA\n", {"dtype": "integer", "missing": True}, "2\\^53"),
        ("a\n5%\n7\n", {}, "t.csv:3, column a: .*percent"),
        ("a\n$5\n7 €\n", {}, "t.csv:3, column a: .*currency"),
        ("a\n1.23457E+15\n", {"dtype": "text"}, "digits are lost"),
        ("a\nx\nz\n", {"categories": ("x", "y")}, "t.csv:3, column a: .*`categories`"),
        ("x\ny\n", {"categories": ("x", "y")}, "header or data"),
        ("2024-01-02\n2024-01-03\n", {"dtype": "date"}, "header or data"),
        ("a\n01/01/2024\n01/02/2024\n", {"dtype": "date"}, "t.csv:3, column a: .*`dates: dmy`"),
        ("a\n13/01/2024\n01/13/2024\n", {"dtype": "date"}, "t.csv:3, column a: .*day first"),
        ("a\n31/01/24\n", {"dtype": "date"}, "century"),
        ("a\n2024-01-31 09:30\n", {"dtype": "date"}, "time of day"),
        ("a\n2023-02-29\n", {"dtype": "date"}, "not a date"),
        ("a\n45322\n", {"dtype": "date"}, "not a date"),
        ("\n", {}, "is empty"),
        ("PK\x03\x04\0\0", {}, "Save it as CSV"),
    ],
)
def test_what_could_be_misread_is_refused(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    "options", [{}, {"dtype": "date"}, {"dtype": "boolean"}, {"categories": ("x",)}]
)
@pytest.mark.parametrize("header", ["a\n", ""])
def test_an_error_quotes_no_cell(read, header, options):
    with pytest.raises(InputError) as caught:
        read(header + "confidential\n", column="a", **options)
    assert "confidential" not in str(caught.value)


def test_npy_holds_numbers_and_never_objects(tmp_path):
    file = tmp_path / "a.npy"
    np.save(file, np.arange(6).reshape(1, 2, 3))
    assert read_array(file).tolist() == [[[0, 1, 2], [3, 4, 5]]]
    with pytest.raises(InputError, match="no named columns"):
        read_array(file, "a")
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        read_array(file)
    np.save(file, np.array([{}]))
    with pytest.raises(InputError, match=r"not a \.npy file of numbers"):
        read_array(file)


def test_a_whole_table_may_have_a_title_and_a_margin(read):
    assert read("Payroll, 2024\n\n;a;b\n;1,5;2\n;3;4\n").tolist() == [[1.5, 2], [3, 4]]


def test_a_title_that_is_a_columns_name_is_not_the_header(read):
    assert read("Salary\n" + CLEAN, column="salary").tolist() == [52000.5, -1200]


def test_numbers_as_a_spreadsheet_shows_them(read):
    text = "a\tb\n$1,200.50\t7%\n($3.00)\t-12.5 %\n12,34,567-\t0%\n"
    assert read(text).tolist() == [[1200.5, 0.07], [-3, -0.125], [-1234567, 0]]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y"),
        *("%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y-%m-%dT00:00:00Z", "%m/%d/%Y 12:00:00 AM"),
    ],
)
def test_dates_are_days_since_1970(read, spelling):
    dates = pd.date_range("1951-02-01", "2040-01-01", freq="211D")
    text = "\n".join(["day", *dates.strftime(spelling)])
    days = read(text, column="day", dtype="date")
    assert days.dtype == np.int64
    np.testing.assert_array_equal(days, dates.to_numpy().astype("datetime64[D]").astype(int))


@pytest.mark.parametrize(("order", "day"), [("dmy", 31), ("mdy", 1)])
def test_dates_settles_an_ambiguous_date(read, order, day):
    days = read("a\n01/02/1970\nNA\n", dtype="date", missing=True, dialect=Dialect(dates=order))
    np.testing.assert_array_equal(days[:, 0], [day, np.nan])


def test_text_is_kept_and_rows_know_their_lines(tmp_path):
    file = tmp_path / "t.csv"
    file.write_text('id,n\n007,1\n\nNA,2\n,3\n"a"" ,b",4\n="012",5\n')
    asked = [Column("ID", "text", True), Column("n", "text"), Column("n", "integer")]
    (keys, digits, numbers), _, place = read_columns(file, asked, Dialect(na="text"))
    assert keys.tolist() == ["007", "NA", "", 'a" ,b', "012"]
    assert (digits.tolist(), numbers.tolist()) == (list("12345"), [1, 2, 3, 4, 5])
    assert place(1) == f"line 4 of {file}"


def test_a_category_named_na_is_not_missing(read):
    codes = read("a\nNA\n eu\nnull\n", column="a", categories=("EU", "NA"), missing=True)
    np.testing.assert_array_equal(codes, [1, 0, np.nan])


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%S.%f", "%Y%m%dT%H%M%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
        *("%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%Y-%m-%d"),
    ],
)
def test_timestamps_are_microseconds_since_1970_in_utc(read, spelling):
    step = pd.Timedelta(days=211, seconds=4001, microseconds=7)
    times = pd.date_range("1951-02-01", periods=150, freq=step, tz="America/St_Johns")
    cells = times.strftime(spelling)
    expected = pd.to_datetime(cells, format=spelling, utc=True).as_unit("us").asi8
    found = read("\n".join(["at", *cells]), column="at", dtype="timestamp")
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("cell", "message"), [("2024-01-31T09:30Z", "time zone"), ("2024-01-31 25:00", "No such time")]
)
def test_a_doubtful_time_is_refused(read, cell, message):
    with pytest.raises(InputError, match=f"t.csv:3, column at: .*{message}"):
        read(f"at\n2024-01-31 09:30\n{cell}\n", column="at", dtype="timestamp")


def test_every_type_can_be_missing_without_becoming_a_float(tmp_path):
    cells = f"{2**62 + 1},yes,1970-01-03,1970-01-01 00:01,x,y"
    (tmp_path / "t.csv").write_text(f"a,b,c,d,e,f\n{cells}\nNA,,NaT,null,NULL,\n")
    dtypes = "integer", "boolean", "date", "timestamp", "text"
    asked = [Column(name, dtype, True) for name, dtype in zip("abcde", dtypes, strict=True)]
    asked.append(Column("f", missing=True, categories=("x", "y")))
    values, missing, _ = read_columns(tmp_path / "t.csv", asked, Dialect())
    assert [x.dtype.kind for x in values] == list("ibiiTi")
    assert [x[0] for x in values] == [2**62 + 1, True, 2, 60 * 10**6, "x", 1]
    assert [x.tolist() for x in missing] == [[False, True]] * 6


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_text_that_csv_writes_comes_back(tmp_path, quoting):
    rng = np.random.default_rng(2)
    rows = [["".join(rng.choice(list('x", \né'), rng.integers(25))), "1"] for _ in range(2000)]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=quoting).writerows([["a", "b"], *rows])
    found = read_columns(tmp_path / "t.csv", [Column("a", "text", True)], Dialect()).values[0]
    assert found.tolist() == [text.strip() for text, _ in rows]
