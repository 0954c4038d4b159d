"""What `shards` means and refuses, without Ray."""

import numpy as np
import pytest

import engine
from engine.cli.report import of_check
from engine.compiler.compile import program_of
from engine.graph.nests import flatten
from engine.scenario.check import check_scenario
from engine.scenario.party import prepare
from engine.scenario.schema import Options, load_scenario
from engine.scenario.work import Work
from engine.workflows import workers
from tests.cli.command import hushring
from tests.launch.sales import AMOUNT, BY_FUNCTION, PAID, PRICE, SCENARIO, write_sales


def load(directory, text=SCENARIO):
    return load_scenario(Options(str(write_sales(directory, text)), {}, {}))


def test_only_the_combined_result_has_receivers(tmp_path):
    batch = check_scenario(load(tmp_path), None)[0]
    for plan in batch.plans:
        assert {slot.receivers for slot in program_of(plan).outputs} == {(engine.SHARED,)}
    receivers = {slot.name: slot.receivers for slot in program_of(batch.combining).outputs}
    assert receivers == {"total": ("alice",), "large": ("bob",)}


def test_a_function_gets_the_partial_results_stacked(tmp_path):
    batch = check_scenario(load(tmp_path, BY_FUNCTION), None)[0]
    shards = zip(batch.plans, np.array_split(PRICE, 3), np.array_split(AMOUNT, 3), strict=True)
    partials = [plan(price, amount, 0.25) for plan, price, amount in shards]
    result = batch.combining([flatten(partial)[0] for partial in partials])
    assert result == pytest.approx({"mean": PAID.mean(), "most": PAID.max()})


def test_check_shows_the_sizes(tmp_path):
    text = of_check(check_scenario(load(tmp_path), None), by_scope=True)
    assert "2 of 4 rows, 1 of 3 rows" in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("count: 3", "count: 0", "whole number from 1"),
        ("count: 3", "count: 12", "too few rows for 12 shards"),
        ("count: 3", "cuont: 3", "Did you mean 'count'"),
        ("[price, amount]", "[prize]", "Did you mean 'price'"),
        ("[price, amount]", "[tax]", "too few rows"),
        ("  split: [price, amount]\n", "", "go together"),
        ("{total: sum, large: concatenate}", "mean", "`combine` must be"),
        ("{total: sum, large: concatenate}", "sum", r"Cannot sum .* large, of shape \[4\] and"),
        ("{total: sum, large: concatenate}", "concatenate", "Cannot concatenate .* total"),
        ("{total: sum, large: concatenate}", "{total: sum}", "lacks the output 'large'"),
        ("{total: sum, large: concatenate}", "sales.py:overal", "Did you mean 'overall'"),
        ("count: 3", "count: 3\n  address: 'ray:6379'", "Each party needs its own"),
        ("count: 3", "count: 3\n  address: {alise: 'ray:6379'}", "Did you mean 'alice'"),
        ("count: 3", "count: 3\n  ports: [9, 8]", "the first and the last"),
        ("owner: public,", "owner: shared, start: sales.py:sales,", "all its rows at once"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(engine.ConfigError, match=rf"s\.yaml:\d+: .*{message}"):
        check_scenario(load(tmp_path, SCENARIO.replace(old, new)), None)


def test_a_local_run_refuses_one_address_for_two_parties(tmp_path):
    both = "  address: {alice: '127.0.0.1:1', bob: '127.0.0.1:1'}\n"
    done = hushring("run", write_sales(tmp_path, SCENARIO + both), status=2)
    assert "alice and bob name the same Ray cluster" in done.stderr


def test_a_missing_extra_is_found_before_connecting(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "find_spec", lambda name: None)
    with pytest.raises(engine.ConfigError, match=r"pip install -e '\.\[ray\]'"):
        prepare(load(tmp_path), "alice", Work())
