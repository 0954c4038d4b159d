"""What make would do, in a copy of the files that it looks at."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    for name in ("Makefile", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "native", tmp_path / "native")
    return tmp_path


def make(clone, *arguments):
    environment = {"PATH": os.environ["PATH"]}  # without the flags of a make that runs the tests
    return subprocess.run(
        ["make", *arguments], cwd=clone, env=environment, capture_output=True, text=True
    )


def test_a_missing_python_is_explained(clone):
    done = make(clone, "demo", "PYTHON=false")
    assert done.returncode != 0
    assert "Found no Python 3.11 or later" in done.stderr
    assert not (clone / ".venv").exists()


def test_only_the_tests_need_the_development_tools(clone):
    assert "--editable .\n" in make(clone, "--dry-run", "demo").stdout
    assert "[dev]" not in make(clone, "--dry-run", "demo").stdout
    assert "[dev]" in make(clone, "--dry-run", "test").stdout


@pytest.mark.parametrize("changed", ["pyproject.toml", "native/common.h", "native/prg.c"])
def test_a_change_to_the_build_installs_again(clone, changed):
    (clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/bin/pip").touch()
    stamp = clone / ".venv/installed"
    stamp.touch()
    assert "pip install" not in make(clone, "--dry-run", "demo").stdout
    later = stamp.stat().st_mtime + 2
    os.utime(clone / changed, (later, later))
    assert "pip install" in make(clone, "--dry-run", "demo").stdout
