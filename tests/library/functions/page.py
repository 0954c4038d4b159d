"""Writes docs/functions.md: run this module with `python -m`."""

import inspect
import operator
from pathlib import Path

import numpy as np
from scipy import special

import engine
from engine.api.simulate import plan_for
from engine.graph.dispatch import SPECIAL_RULES
from engine.graph.nests import flatten
from engine.library.numpy_rules import load_rules
from tests.library.functions.claims import CLAIMS, Format, share_of_wide_bound
from tests.library.functions.exact import EXACT as IN_MPMATH
from tests.library.functions.page_text import (
    ARRAY_API,
    ARRAYS,
    CALLS,
    ELEMENTWISE,
    EXACT,
    INTRODUCTION,
    MISSING,
    RANGES,
    REASONS,
)

FORMAT = Format(64, 18)
WIDE = Format(256, 80)
SIDE = 16


def _name(function):
    is_linalg = getattr(function, "__module__", "").startswith("numpy.linalg")
    return "linalg." * is_linalg + function.__name__


FUNCTIONS = {_name(f): f for f in load_rules() if f not in (operator.getitem, operator.setitem)}
FUNCTIONS |= {f"nn.{name}": getattr(engine.nn, name) for name in engine.nn.__all__}
FUNCTIONS |= {f"special.{name}": getattr(special, name) for name in SPECIAL_RULES}


def missing_from_array_api():
    def is_supported(name):
        function = getattr(np.linalg if "." in name else np, name.rpartition(".")[2], None)
        return function in load_rules()

    return {name for name in ARRAY_API.split() if not is_supported(name)}


def _cost(fn, arguments, settings=((64, False), (64, True))):
    """Bytes for each element of the first argument, and rounds, for each ring and `checks`."""

    def scoped(*secrets):
        with engine.scope("call"):
            return fn(*secrets)

    plan, _ = plan_for(scoped, arguments, None)
    scopes = [plan.cost(protocol="3pc", ring=ring, checks=on).scopes for ring, on in settings]
    costs = [each["call"].online if "call" in each else None for each in scopes]
    return [
        " / ".join(f"{cost.bytes / arguments[0].size:,.0f}" if cost else "0" for cost in costs),
        " / ".join(str(cost.rounds) if cost else "0" for cost in costs),
    ]


def _error(fn, arguments, signs=np.asarray):
    got = engine.simulate(fn, *arguments, protocol="clear", ring=64).value
    pairs = zip(flatten(got)[0], flatten(fn(*arguments))[0], strict=True)
    pairs = [(signs(a), signs(b)) for a, b in pairs]
    errors = [abs(np.subtract(a, b, dtype=float)) / np.maximum(np.abs(b), 1) for a, b in pairs]
    worst = max(np.max(error, initial=0) for error in errors)
    return f"{worst / FORMAT.place:,.1f} u" if worst else "0"


def _samples():
    rng = np.random.default_rng(0)
    x, y = FORMAT.encoded(rng.uniform(-4, 4, (2, SIDE, SIDE)))
    i, j = rng.integers(1, SIDE, (2, SIDE, SIDE))
    s = FORMAT.encoded(x @ x.T / SIDE + np.eye(SIDE))
    return {"x": x, "y": y, "s": s, "i": i, "j": j, "v": x.ravel(), "k": i.ravel()}


def _claimed_row(name):
    claim = CLAIMS[name]
    shares = [claim.measure(format, 4000) for format in (FORMAT, Format(128, 32))]
    arguments = [x[: SIDE**2] for x in claim.sample(FORMAT, 2000)[0]]
    given = claim.sample(WIDE, 1000)[0]
    shares.append(share_of_wide_bound(WIDE, claim.function, IN_MPMATH[name], given))
    wide_cost = _cost(claim.function, arguments, [(256, True)])
    measured = " / ".join(f"{share:.0%}" for share in shares)
    return [claim.domain, claim.error, measured, *_cost(claim.function, arguments), *wide_cost]


def _sampled_row(name):
    function, samples = FUNCTIONS[name], _samples()
    written = CALLS.get(name) or _usual_arguments(function)
    code = compile(f"function({written})", name, "eval")
    used = [variable for variable in code.co_names if variable in samples]

    def call(*arguments):
        result = eval(
            code, {"function": function, "np": np, **dict(zip(used, arguments, strict=True))}
        )

        return result[:3] if name == "linalg.lstsq" else result  # It gives no singular values.

    arguments = [samples[variable] for variable in used]
    error = (
        "none"
        if name == "empty_like"
        else "random"
        if name == "nn.dropout"
        else _error(call, arguments, abs if name in ("linalg.eigh", "linalg.svd") else np.asarray)
    )
    return [RANGES.get(name) or _notes(function), f"({written})", error, *_cost(call, arguments)]


def _notes(function):
    """What the function's rule says of itself."""
    entry = load_rules().get(function) or SPECIAL_RULES.get(function.__name__)
    rule = entry and entry.function
    text = rule and inspect.getdoc(getattr(rule, "func", rule))
    return " ".join((text or "all").split()).replace("|", r"\|").replace("*", r"\*")


def _usual_arguments(function):
    if isinstance(function, np.ufunc):
        takes_reals = any(types.startswith("d") for types in function.types)
        return ", ".join(("xy" if takes_reals else "ij")[: function.nin])
    signature = (
        load_rules()[function].signature
        if function in load_rules()
        else inspect.signature(function)
    )
    needed = [p for p in signature.parameters.values() if p.default is p.empty]
    return ", ".join("xy"[: len(needed)])


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    def rows(names, row):
        return [[f"`{name}`", *row(name)] for name in sorted(names)]

    others = FUNCTIONS.keys() - CLAIMS.keys()
    exact = {n for n in others if isinstance(FUNCTIONS[n], np.ufunc) and not FUNCTIONS[n].signature}
    exact -= {f"special.{name}" for name in SPECIAL_RULES}
    sampled = ["function", "range and notes", "arguments", "measured", "bytes", "rounds"]
    missing = missing_from_array_api()
    reasons = [(sorted(missing.intersection(names.split())), why) for names, why in REASONS]
    unexplained = missing.difference(*(names for names, _ in reasons))
    reasons.append((sorted(unexplained), "Not written."))
    absent = [[", ".join(f"`{n}`" for n in names), why] for names, why in reasons if names]
    claimed = ["function", "range", "error", "measured", "bytes", "rounds"]
    claimed += ["bytes in 256", "rounds in 256"]
    return "\n".join(
        [
            INTRODUCTION,
            *(ELEMENTWISE, _table(claimed, rows(CLAIMS, _claimed_row))),
            *(EXACT, _table(sampled, rows(exact, _sampled_row))),
            *(ARRAYS, _table(sampled, rows(others - exact, _sampled_row))),
            *(MISSING, _table(["function", "why"], absent)),
        ]
    )


if __name__ == "__main__":
    (Path(__file__).parents[3] / "docs/functions.md").write_text(page())
