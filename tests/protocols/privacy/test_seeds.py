"""Nothing that a user can set makes the masks repeat."""

import ast
import random
import re
from pathlib import Path

import numpy as np
import pytest
import typer

import engine
from engine.cli import commands
from engine.config import settings
from engine.scenario import schema

ROOT = Path(engine.__file__).parent
SEEDING = re.compile("seed|random|determin|entropy|insecure")


def names_in(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.alias):
            yield from node.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module or "").split(".")


def test_the_source_reads_only_the_passphrase_and_uses_no_seedable_generator():
    banned = {"environ", "environb", "getenv", "expandvars", "random", "default_rng"}
    found = {
        (str(file.relative_to(ROOT)), name)
        for file in ROOT.rglob("*.py")
        if any(word in file.read_text() for word in banned)
        for name in banned.intersection(names_in(file))
    }
    starters = ["launch/process.py", "launch/ray/confinement.py"]
    readers = [*starters, "net/passphrase.py"]
    assert found == {("__init__.py", "random"), *((file, "environ") for file in readers)}
    looked_up = re.findall(r"environ\.\w+\((\w+)", (ROOT / readers[-1]).read_text())
    assert set(looked_up) == {"VARIABLE"}  # the key's passphrase
    assert engine.random.__name__ == "engine.random"
    # The environment is handed on to children, and added to for Ray. Nothing is looked up.
    text = "".join((ROOT / file).read_text() for file in starters)
    uses = set(re.findall(r"\S*\benviron\b[^\s(]*", text))
    assert uses == {"os.environ.items", "os.environ.update"}
    for file in (ROOT.parent / "native").glob("*.[ch]"):
        assert not re.search(r"\b(getenv|s?rand(om)?)\(", file.read_text())


def test_no_flag_setting_or_scenario_key_offers_a_seed():
    def options_of(command):
        inner = getattr(command, "commands", {}).values()
        return [*command.params, *(option for c in inner for option in options_of(c))]

    options = options_of(typer.main.get_command(commands.app))
    assert not any(option.envvar for option in options)
    keys = [key for model in vars(schema).values() for key in getattr(model, "model_fields", ())]
    names = [*(flag for option in options for flag in option.opts), *settings.NAMES, *keys]
    assert {"--party", "ring", "owner"} <= set(names)
    assert not list(filter(SEEDING.search, names))
    with pytest.raises(engine.ConfigError, match="no setting 'seed'"):
        engine.simulate(np.negative, 1.0, seed=0)


@pytest.mark.parametrize("protocol", ["3pc", "2pc", "2pc-dealer"])
def test_seeding_python_and_numpy_repeats_no_rounding(protocol):
    """Each product lies between two last places, so the masks decide its rounding."""
    x, y = np.full(128, 2.0**-18), np.full(128, 0.5)
    results, states = [], (random.getstate(), np.random.get_state())
    for _ in range(2):
        random.setstate(states[0])
        np.random.set_state(states[1])
        results.append(engine.simulate(lambda x, y: x * y * y, x, y, protocol=protocol, ring=64))
    assert (results[0].value != results[1].value).any()
