import dataclasses
import math
import traceback

import numpy as np
import pytest

from engine.errors import InputError
from engine.graph.inputs import Input
from engine.graph.ir import DType


def test_a_declaration_is_normalised_and_frozen():
    spec = Input("alice", [np.int64(3), 2], np.uint8, range=[(0, 2**62 + 1), (-math.inf, 1.5)])
    assert (spec.shape, spec.dtype) == ((3, 2), DType.INTEGER)
    assert spec.range == ((0, 2**62 + 1), (-math.inf, 1.5))
    assert Input("bob", 3, "real", np.array([0, 1])) == Input("bob", (3,), range=(0.0, 1.0))
    assert dataclasses.replace(spec, owner="shared").range == spec.range
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.owner = "bob"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"owner": "dealer"}, "owner"),
        ({"owner": ""}, "owner"),
        ({"owner": ["alice"]}, "owner"),
        ({"shape": (-1,)}, "negative"),
        ({"shape": (None, 3)}, "whole numbers"),
        ({"shape": 2.0}, "whole numbers"),
        ({"shape": (2**30, 2**30)}, "elements"),
        ({"dtype": complex}, "dtype"),
        ({"dtype": "reel"}, "dtype"),
        ({"range": 5}, "pair"),
        ({"range": [(0, 1), (0,)]}, "numbers"),
        ({"range": (2, 1)}, "holds no"),
        ({"range": (0.2, 0.8), "dtype": int}, "holds no integer"),
        ({"range": (0, math.nan)}, "numbers"),
        ({"range": ("0", "1")}, "numbers"),
        ({"range": (0, 10**400)}, "too large"),
        ({"range": [(0, 1)] * 3}, "last axis"),
        ({"missing": "no"}, "True or False"),
        ({"missing": True, "dtype": int}, "only a real"),
    ],
)
def test_a_faulty_declaration(fields, cause):
    with pytest.raises(InputError, match=cause):
        Input(**{"owner": "alice", "shape": (2,), **fields})


@pytest.mark.parametrize(
    ("fields", "value", "expected"),
    [
        ({}, [True, 10**20], [1.0, 1e20]),
        ({}, np.array([0.5, 2], np.float16), [0.5, 2.0]),
        ({"missing": True, "range": (0, 1)}, [math.nan, 1], [math.nan, 1.0]),
        ({"dtype": int}, [2**62 + 1, 2.0], [2**62 + 1, 2]),
        ({"dtype": int}, np.array([2**63 - 1, 0], np.uint64), [2**63 - 1, 0]),
        ({"dtype": int, "range": (-(10**30), math.inf)}, np.array([-3.0, 4.0]), [-3, 4]),
        ({"dtype": bool, "range": (0, 1)}, [1.0, 0], [True, False]),
        ({"dtype": int}, np.int8(3), 3),
        ({"dtype": int}, [], np.zeros(0, int)),
    ],
)
def test_accepts(fields, value, expected):
    accepted = Input("alice", np.shape(expected), **fields).accept(value, "x")
    np.testing.assert_array_equal(accepted, expected, strict=True)
    assert isinstance(accepted, np.ndarray)


def test_the_accepted_array_is_a_copy():
    value = np.ones(2)
    assert not np.shares_memory(Input("alice", 2).accept(value, "x"), value)


@pytest.mark.parametrize(
    ("fields", "value", "cause"),
    [
        ({}, [[777, 1]], r"shape \(1, 2\), not the declared \(2,\)"),
        ({}, ["777", "1"], "text"),
        ({}, [777, None], r"pay\[1\] is not a number"),
        ({}, {"a": 777}, "pay is not a number"),
        ({}, [777, [1, 2]], "same length"),
        ({}, [777j, 1], "complex"),
        ({}, np.array([777, 1], "datetime64[D]"), "datetime"),
        ({}, np.ma.array([777, 1], mask=[1, 0]), "masked"),
        ({"shape": (1, 2)}, [np.ma.array([777, 1], mask=[1, 0])], "masked"),
        ({"missing": True}, [777, -math.inf], r"pay\[1\] is infinite"),
        ({}, [777, 10**400], r"pay\[1\] is infinite"),
        ({}, [math.nan, 777], r"pay\[0\] is NaN.*missing=True"),
        ({"dtype": int}, [1, 777.5], r"pay\[1\] is not whole"),
        ({"dtype": int}, np.array([1, 2.0**63]), "64 bits"),
        ({"dtype": int}, np.array([777, 2**63], np.uint64), "64 bits"),
        ({"dtype": int}, [-777, 2**63], "64 bits"),
        ({"dtype": int, "shape": ()}, 777 * 10**30, "pay does not fit 64 bits"),
        ({"dtype": bool}, [1, 777], "neither 0 nor 1"),
        ({"range": (0, 10)}, [1, 777], r"pay\[1\] is outside the declared range \[0, 10\]"),
        ({"range": (0, 10), "shape": ()}, 777, "pay is outside"),
        ({"range": [(0, 1e3), (0, 5)], "shape": (1, 2)}, [[777, 777]], r"\[0, 1\].*\[0, 5\]"),
        ({"range": (0, 2.0**60), "dtype": int}, [0, 2**60 + 1], "outside"),
    ],
)
def test_refuses_without_showing_the_data(fields, value, cause):
    with pytest.raises(InputError, match=cause) as caught:
        Input(**{"owner": "alice", "shape": (2,), **fields}).accept(value, "pay")
    assert "Input pay" in str(caught.value)
    assert "777" not in "".join(traceback.format_exception(caught.value, limit=0))
