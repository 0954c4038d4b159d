import datetime
import json
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from engine.errors import InputError
from engine.files.read import Column, Dialect, read_array, read_columns

FRAME = pd.DataFrame(
    {
        "id": ["007", "N1", "Zoë"],
        "n": [3, -4, 10**14 + 1],
        "x": [1.234, np.nan, -1e-9],
        "ok": [True, False, True],
        "day": pd.to_datetime(["1969-12-31", "1970-02-01", None]),
        "size": ["large", "small", "large"],
    }
)
EXPECTED = {
    Column("ID", "text"): np.array(["007", "N1", "Zoë"], "T"),
    Column("n", "text"): np.array(["3", "-4", "100000000000001"], "T"),
    Column("n", "integer"): [3, -4, 10**14 + 1],
    Column("x", missing=True): [1.234, np.nan, -1e-9],
    Column("ok", "boolean"): [True, False, True],
    Column("day", "date", missing=True): [-1, 31, 0],
    Column("day", "timestamp", missing=True): [-86400 * 10**6, 31 * 86400 * 10**6, 0],
    Column("size", categories=("small", "large")): [1, 0, 1],
}
ARRAYS = {name: np.array(FRAME[name].tolist()) for name in FRAME} | {"day": FRAME["day"].to_numpy()}
WRITERS = {
    "t.csv": FRAME.to_csv,
    "t.tsv": lambda file: FRAME.to_csv(file, sep="\t"),
    "t.xlsx": lambda file: FRAME.to_excel(file, startrow=2, startcol=1),
    "t.parquet": FRAME.to_parquet,
    "columns.json": lambda file: FRAME.to_json(file, date_format="iso"),
    "records.json": lambda file: FRAME.to_json(file, orient="records", date_format="iso"),
    "t.jsonl": lambda file: FRAME.to_json(file, orient="records", date_format="iso", lines=True),
    "t.npz": lambda file: np.savez_compressed(file, **ARRAYS),
    "t.npy": lambda file: np.save(file, np.rec.fromarrays(ARRAYS.values(), names=list(ARRAYS))),
}


def written(tmp_path, name):
    if extra := {"t.xlsx": "openpyxl", "t.parquet": "pyarrow"}.get(name):
        pytest.importorskip(extra)
    WRITERS[name](tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_columns(tmp_path, name):
    file = written(tmp_path, name)
    values, missing, _ = read_columns(file, list(EXPECTED), Dialect())
    assert np.argwhere(missing).tolist() == [[3, 1], [5, 2], [6, 2]]
    for found, expected in zip(values, EXPECTED.values(), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
    with pytest.raises(InputError, match=rf"{name}.*\d, column x: .*`missing: true`"):
        read_array(file, "x")


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, name):
    file = written(tmp_path, name)
    raw, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for at in rng.integers(len(raw), size=20):
        for damaged in (raw[:at], raw[:at] + rng.bytes(2) + raw[at + 2 :]):
            file.write_bytes(damaged)
            try:
                read_columns(file, list(EXPECTED), Dialect())
            except InputError:
                refused += 1
    assert refused >= 15


@pytest.mark.parametrize(("name", "module"), [("t.xlsx", "openpyxl"), ("t.parquet", "pyarrow")])
def test_an_absent_extra_is_named(tmp_path, monkeypatch, name, module):
    file = written(tmp_path, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install -e '\.\[tables\]'"):
        read_array(file)


@pytest.mark.parametrize("data", [2.5, [1, 2], [[[1.5], [2]], [[3], [4]]]])
def test_json_lists_keep_their_shape(tmp_path, data):
    (tmp_path / "t.json").write_text(json.dumps(data), "utf-16")
    assert read_array(tmp_path / "t.json").tolist() == data


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("[[1, 2], [3]]", {}, r"entry \[1\]: Its length differs"),
        ("[[1, 2], [3, null]]", {}, r"entry \[1, 1\]: .*missing: true"),
        ("[1, true]", {}, "dtype: boolean"),
        ("[9007199254740993]", {}, "dtype: integer"),
        ("[9007199254740993.0]", {"like": Column("", "integer")}, "lost digits"),
        ("[1e999]", {}, "finite"),
        ('{"a": [1], "a": [2]}', {"names": "a"}, "the key 'a' twice"),
        ('{"a": [1], "b": [2, 3]}', {}, "differ in length"),
        ('{"a": {"0": 1}, "b": {"1": 2}}', {}, "other row labels"),
        ('[{"a": 1}, {"b": 2}]', {}, "record 1, column b: .*missing: true"),
        (
            '[{"a": 1}, {"A": 2}]',
            {"names": "a", "like": Column("", missing=True)},
            "record 2: Spell",
        ),
        ('[{"a": 1}, 2]', {}, "record 2: This is not an object"),
        ('[{"a": 1.5}]', {"like": Column("", "text")}, "fraction"),
        ("[1,\n2,,]", {}, "t.json:2:3: Not valid JSON"),
        ("[" * 1_000_000, {}, "too deeply"),
        ("[]", {}, "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_that_could_be_misread_is_refused(tmp_path, text, options, message):
    (tmp_path / "t.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_array(tmp_path / "t.json", **options)


@pytest.mark.parametrize("name", ["t.npz", "t.safetensors"])
def test_several_arrays_need_a_name(tmp_path, name):
    file = tmp_path / name
    arrays = {"a": np.arange(2), "b": np.array([2**53 + 1, 0]), "w": np.eye(2, dtype=np.float16)}
    np.savez(file, **arrays) if name == "t.npz" else save_file(arrays, file)
    assert read_array(file, dialect=Dialect(array="w")).tolist() == [[1, 0], [0, 1]]
    both = read_array(file, ("b", "a"), Column("", "integer"))
    assert both.tolist() == [[2**53 + 1, 0], [0, 1]]
    for reading, message in [
        ({}, "3 arrays: a, b, w. .*`array:`"),
        ({"names": "w"}, "one axis"),
        ({"dialect": Dialect(array="b")}, r"entry \[0\]: .*dtype: integer"),
    ]:
        with pytest.raises(InputError, match=message):
            read_array(file, **reading)


def test_bfloat16_is_widened(tmp_path):
    header = b'{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}'
    (tmp_path / "w").write_bytes(len(header).to_bytes(8, "little") + header + b"\xc0\x3f\x00\xc0")
    assert read_array(tmp_path / "w").tolist() == [1.5, -2]


def test_parquet_keeps_every_digit(tmp_path):
    pytest.importorskip("pyarrow")
    columns = {"id": pd.array([2**60 + 1, None], "Int64"), "x": [Decimal("1.234"), Decimal(2)]}
    pd.DataFrame(columns).to_parquet(tmp_path / "t")
    asked = [Column("id", "text", missing=True), Column("x")]
    keys, x = read_columns(tmp_path / "t", asked, Dialect(decimal=",")).values
    assert (keys.tolist(), x.tolist()) == ([str(2**60 + 1), ""], [1.234, 2])


@pytest.fixture
def workbook(tmp_path):
    def workbook(value, number_format="General", sheets=()):
        book = pytest.importorskip("openpyxl").Workbook()
        book.active.append(["a", "b"])
        book.active.append([value, 1])
        book.active["A2"].number_format = number_format
        book.create_sheet("Blank")
        for title in sheets:
            book.create_sheet(title).append([2.5])
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return workbook


def test_a_key_keeps_the_zeros_that_its_format_shows(workbook):
    assert read_array(workbook(7, "000"), "a", Column("", "text")).tolist() == ["007"]


@pytest.mark.parametrize(
    ("value", "number_format", "dtype", "message"),
    [
        ("=1+1", "General", "real", "without a saved result"),
        ("#DIV/0!", "General", "real", "spreadsheet error"),
        ("#REF!", "General", "text", "spreadsheet error"),
        (7, '"A-"000', "text", "format shows other text"),
        (10**15, "0", "text", "15 digits"),
        (10**15, "0", "integer", "15 digits"),
        ("1.234", "@", "real", "`decimal:"),
    ],
)
def test_a_cell_that_could_be_misread_is_refused(workbook, value, number_format, dtype, message):
    file = workbook(value, number_format)
    with pytest.raises(InputError, match=rf"t.xlsx \(sheet Sheet\), row 2, column a: .*{message}"):
        read_columns(file, [Column("a", dtype, missing=True)], Dialect())
    assert read_array(file, "b").tolist() == [1]


def test_a_formula_gives_its_saved_result_unless_that_is_a_placeholder(workbook, tmp_path):
    def saved(result):
        file = tmp_path / "saved.xlsx"
        with zipfile.ZipFile(workbook("=1+1")) as old, zipfile.ZipFile(file, "w") as new:
            for name in old.namelist():
                part = old.read(name).replace(b"<v></v>", result).replace(b"<v />", result)
                new.writestr(name, part)
        return read_array(file).tolist()

    assert saved(b"<v>2</v>") == [[2, 1]]
    with pytest.raises(InputError, match="without a saved result"):
        saved(b"<v>0</v>")


def test_several_sheets_need_a_name(workbook):
    file = workbook(5, sheets=["Rates"])
    with pytest.raises(InputError, match=r"2 sheets: Sheet, Rates. .*`sheet:`"):
        read_array(file)
    assert read_array(file, dialect=Dialect(sheet="rates")).tolist() == [[2.5]]


def rewritten(file, *changes):
    with zipfile.ZipFile(file) as old:
        parts = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(file, "w") as new:
        for name, part in parts.items():
            for before, after in changes:
                part = part.replace(before, after)
            new.writestr(name, part)
    return file


def test_strict_xlsx_is_read(workbook):
    usual, strict = b"http://schemas.openxmlformats.org/%s/2006/", b"http://purl.oclc.org/ooxml/%s/"
    changes = [(usual % part, strict % part) for part in (b"spreadsheetml", b"officeDocument")]
    assert read_array(rewritten(workbook(5), *changes)).tolist() == [[5, 1]]


@pytest.mark.parametrize(
    ("saved", "key"), [(b"K7_x000D_", "K7"), (b"K_x0020_7", "K 7"), (b"_x005F_x0041_", "_x0041_")]
)
def test_a_key_loses_its_xlsx_escapes(workbook, saved, key):
    file = rewritten(workbook("PLACE"), (b"PLACE", saved))
    assert read_array(file, "a", Column("", "text")).tolist() == [key]


@pytest.fixture
def parquet(tmp_path):
    def parquet(values, kind=None, **options):
        arrow = pytest.importorskip("pyarrow")
        table = arrow.table({"a": arrow.array(values, kind)})
        pytest.importorskip("pyarrow.parquet").write_table(table, tmp_path / "t", **options)
        return tmp_path / "t"

    return parquet


def test_a_damaged_parquet_page_is_refused(parquet):
    file = parquet([1.5, 2.5, 3.5], compression="none", write_page_checksum=True)
    file.write_bytes(file.read_bytes().replace(np.float64(2.5).tobytes(), np.float64(2).tobytes()))
    with pytest.raises(InputError, match="damaged"):
        read_array(file)


@pytest.mark.parametrize("dtype", ["text", "integer"])
def test_a_float32_id_is_refused_where_it_may_be_rounded(parquet, dtype):
    assert int(read_array(parquet([1001], "float32"), "a", Column("", dtype))[0]) == 1001
    with pytest.raises(InputError, match=r"row 2, column a: .*lost digits"):
        read_array(parquet(np.float32([1, 123456789])), "a", Column("", dtype))


def test_parquet_as_older_writers_store_it(parquet):
    file = parquet([datetime.datetime(9999, 12, 31)], use_deprecated_int96_timestamps=True)
    assert read_array(file, "a", Column("", "date")).tolist() == [2932896]
    assert read_array(parquet(["Zoë".encode()]), "a", Column("", "text")).tolist() == ["Zoë"]
    with pytest.raises(InputError, match=r"row 2, column a: .*not valid text"):
        read_array(parquet([b"a", b"Zo\xeb"]), "a", Column("", "text"))


def test_a_parquet_time_zone_is_converted(parquet):
    file = parquet(pd.to_datetime(["1970-01-01 09:00:01"]).tz_localize("Asia/Tokyo"))
    assert read_array(file, "a", Column("", "timestamp")).tolist() == [10**6]


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch, parquet, workbook):
    monkeypatch.setattr("engine.files.cells.MAX_UNPACKED", 50_000)
    np.savez_compressed(tmp_path / "t.npz", a=np.zeros(10_000))
    for make in [
        lambda: tmp_path / "t.npz",
        lambda: parquet(np.zeros(10_000)),
        lambda: parquet(["x" * 1000] * 100),
        lambda: workbook(1, sheets=[f"s{number}" for number in range(300)]),
        lambda: rewritten(workbook(1), (b'r="B2"', b'r="XFD2"')),
    ]:
        with pytest.raises(InputError, match="unpacks to"):
            read_array(make(), "a")


@pytest.mark.parametrize("values", [[1.0, None], [1, None], [True, None], ["1", None]])
@pytest.mark.parametrize("dtype", ["boolean", "text"])
def test_a_stored_null_is_missing_even_where_na_is_text(parquet, values, dtype):
    read = read_columns(parquet(values), [Column("a", dtype, True)], Dialect(na="text"))
    assert read.missing[0].tolist() == [False, True]


@pytest.mark.parametrize("point", [0xD800, 0x110000])
def test_an_array_with_a_code_point_outside_unicode_is_refused(tmp_path, point):
    np.savez(tmp_path / "t.npz", a=np.array([65, point], np.uint32).view("U1"))
    with pytest.raises(InputError, match="damaged"):
        read_array(tmp_path / "t.npz", "a", Column("", "text"))
