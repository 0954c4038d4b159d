"""The docs' examples run, their links lead somewhere, and the reference is complete."""

import inspect
import re
from functools import reduce

import numpy as np
import pytest

import engine
from engine.config.settings import NAMES
from tests.library.functions.page import FUNCTIONS, missing_from_array_api
from tests.project.examples import ROOT, Reader, blocks

REFERENCE = (ROOT / "docs/reference.md").read_text()
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "scenarios/README.md"]
GENERATED = {"functions.md", "figures.md"}
# What a page's examples import from the extras.
NEEDS = {
    "devices.md": ["gmpy2"],
    "export.md": ["torch"],
    "generation.md": ["transformers"],
    "models.md": ["torch", "onnx"],
    "profiling.md": ["onnx", "matplotlib"],
    "scaling.md": ["ray"],
    "statistics.md": ["pandas"],
    "trees.md": ["pandas"],
}


def section(title):
    return REFERENCE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def entries(text):
    """The code spans in the first column of the tables."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return [span for cell in cells for span in re.findall(r"`(.*?)`", cell)]


def documented(prefix):
    names = (entry.partition("(")[0] for entry in entries(REFERENCE))
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def with_examples():
    for page in PAGES:
        if found := blocks(page.read_text()):
            slow = page.name in NEEDS or any(re.search("^hushring", b.text, re.M) for b in found)
            marks = [pytest.mark.long] if slow else []
            yield pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run(page, tmp_path):
    for module in NEEDS.get(page.name, []):
        pytest.importorskip(module)
    Reader(tmp_path).follow(page.read_text())


@pytest.mark.parametrize(
    ("example", "failure"),
    [
        ("```python\nassert 1 == 2\n```", AssertionError),
        ("```sh\ntrue\nfalse\n```", AssertionError),
        ("```sh\nfalse &\ntrue\n```", AssertionError),
        ("```sh\nmake nothing\n```", AssertionError),
        ("```sh\necho 12\n```\n\n```text\n1\n```", AssertionError),
        ("```csv\nunused\n```", AssertionError),
        ("```yaml\ninputs: {x: {owner: alice, colum: a}}\n```", engine.ConfigError),
    ],
)
def test_a_wrong_example_fails(example, failure, tmp_path):
    with pytest.raises(failure):
        Reader(tmp_path).follow(f"# Title\n\n{example}\n")


def test_the_manual_is_short():
    written = [page for page in MANUAL if page.name not in GENERATED]
    assert sum(len(page.read_text().split()) for page in written) <= 20_000


def test_the_files_that_contributors_are_sent_to_exist():
    named = re.findall(r"`(\w+/[\w/]*(?:\.py)?)`", (ROOT / "CONTRIBUTING.md").read_text())
    assert named
    assert not [n for n in named if not any((ROOT / at / n).exists() for at in ("", "engine"))]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", MANUAL[0].read_text()))
    assert linked == {page.name for page in MANUAL[1:]}


def test_the_reference_has_exactly_the_public_names():
    public = set(engine.__all__)
    for name in engine.__all__:
        if inspect.ismodule(module := getattr(engine, name)):
            public |= {f"{name}.{member}" for member in module.__all__}
    assert documented("engine.") == public


@pytest.mark.parametrize("name", ["Party", "Plan", "Profile", "Secret"])
def test_the_reference_has_exactly_the_public_members(name):
    public = getattr(engine, name)
    members = {*dir(public)}.union(*map(inspect.get_annotations, public.__mro__))
    assert documented(f"{name}.") == {member for member in members if not member.startswith("_")}


def test_the_reference_names_the_real_parameters():
    calls = [re.fullmatch(r"(?:engine\.)?([\w.]+)\((.+)\)", entry) for entry in entries(REFERENCE)]
    assert any(calls)
    for name, written in (call.groups() for call in calls if call):
        real = inspect.signature(reduce(getattr, name.split("."), engine)).parameters
        stated = [part.partition("=")[0].lstrip("*") for part in written.split(", ") if part != "*"]
        assert stated == [parameter for parameter in real if parameter != "self"], name


def test_the_reference_has_exactly_the_settings():
    assert tuple(entries(section("Settings"))) == NAMES


def test_the_function_page_has_exactly_the_supported_functions():
    """If not, run `python -m tests.library.functions.page`."""
    supported, missing = (ROOT / "docs/functions.md").read_text().split("## What is missing")
    too_new = [] if hasattr(np, "matvec") else ["matvec", "vecmat"]  # from numpy 2.2
    assert sorted(entries(supported)) == sorted([*FUNCTIONS, *too_new])
    assert set(entries(missing)) == missing_from_array_api()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
