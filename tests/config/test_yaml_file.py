import pytest

from engine.config.yaml_file import read_yaml
from engine.errors import ConfigError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return read_yaml(tmp_path / "s.yaml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(read, encoding, line_end):
    document = read("a: zoë\nb:\n  - 1\n  - 2\n".replace("\n", line_end), encoding)
    assert document.data == {"a": "zoë", "b": [1, 2]}
    assert document.where(("b", 1)).endswith("s.yaml:4")
    assert document.where(("b", "absent")).endswith("s.yaml:2")


def test_a_byte_that_is_not_utf_8_matters_only_in_a_value(read):
    assert read("# für Zoë\na: 1", "cp1252").data == {"a": 1}
    with pytest.raises(ConfigError, match=r"s\.yaml:2: .*UTF-8"):
        read("a: 1\nb: zoë", "cp1252")


def test_no_break_spaces_from_a_web_page_are_spaces(read):
    assert read("a:\n  b: [1, 2]".replace(" ", "\u00a0")).data == {"a": {"b": [1, 2]}}


def test_scalars_follow_yaml_1_2(read):
    data = read("a: [1e-3, no, 010, 2024-01-02, true, null]\n7: x").data
    assert data == {"a": [0.001, "no", 10, "2024-01-02", True, None], "7": "x"}


def test_commas_need_no_spaces(read):
    assert read("value: [[1,200,-3], [0,0.5,\n 7]]").data == {"value": [[1, 200, -3], [0, 0.5, 7]]}


def test_a_merge_gives_way_to_the_mappings_own_keys(read):
    assert read("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}").data["b"] == {"x": 1, "y": 3}


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3", r"s.yaml:3: 'a' is already on line 1"),
        (BOMB, "expands to more than"),
        ("a: &a [*a]", "contains itself"),
        ("a:\n" + "- " * 2000 + "1", "deep"),
        ("a: !!python/name:os.getcwd ''", "not supported"),
        ("a: !!int many", "does not fit"),
        ("a:\n\tb: 1", "s.yaml:2: .*spaces, not tabs"),
        ("a: {address: [::1]:7001}", "IPv6 address needs quotes"),
        ("a: \x07", "control character"),
        ("value: [1,000]", "s.yaml:1: A comma here may be part of a number"),
        ("value: [1,5, 2,5]", "part of a number"),
        ("", "is empty"),
        ("- a", "not a YAML mapping"),
        ("#" * 2**21, "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_file_is_refused(read, text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_neither_errors_nor_repr_quote_a_value(read):
    with pytest.raises(ConfigError) as caught:
        read("a: {value: 987654, owner: [}")
    assert "987654" not in str(caught.value).partition("s.yaml")[2]
    assert "'value'" not in repr(read("a: {value: 987654}"))
