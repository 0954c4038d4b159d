"""The roll call: from what each party holds, the submissions that count, and why others do not.

Every party works this out from the same announcements, so all come to the same end.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from engine.errors import StudyError
from engine.workflows.contributors.inbox import Seal, Stage, closed

DAMAGED = "damaged"
"""In place of a submission's id."""
FAILED = "a value is outside its range, or its shares do not fit together"
_NAMES_SHOWN = 20


class Attendance(NamedTuple):
    included: list[str]
    left_out: dict[str, str]
    """Why each of the others is."""


class Holding(NamedTuple):
    """What a party announces."""

    stage: str
    submissions: Mapping[str, str]
    seal: Sequence[Any] | None
    """Without its own inputs."""


def call_roll(contributors: Sequence[str], holdings: Mapping[str, Holding]) -> Seal:
    for party in sorted(holdings):
        if holdings[party].stage == Stage.CLOSED:
            raise closed(party)
    included, left_out = {}, {}
    for name in contributors:
        ids = {party: holdings[party].submissions.get(name) for party in sorted(holdings)}
        if reason := _absence(ids):
            left_out[name] = reason
        else:
            included[name] = str(next(iter(ids.values())))
    begun = [Seal(*x.seal) for x in holdings.values() if x.seal and x.stage == Stage.BEGUN]
    for seal in begun:
        for name, id in seal.included.items():
            if included.get(name) != id or seal != begun[0]:
                raise StudyError(
                    "An earlier run may have opened a result, so only its submissions can run "
                    f"again. But for {name}, {left_out.get(name, 'there is another one now')}."
                )
    return begun[0] if begun else Seal(included, left_out)


def _absence(ids: Mapping[str, str | None]) -> str | None:
    lacking, damaged = ([p for p, id in ids.items() if id == x] for x in (None, DAMAGED))
    if len(lacking) == len(ids):
        return "it submitted nothing"
    if lacking:
        return f"its submission did not reach {' and '.join(lacking)}"
    if damaged:
        return f"its share is damaged at {' and '.join(damaged)}"
    return "the parties hold different versions of it" if len({*ids.values()}) > 1 else None


def require_quorum(seal: Seal, least: int) -> None:
    if (count := len(seal.included)) < least:
        lines = "".join(f"\n  {line}" for line in absences(seal.left_out))
        raise StudyError(
            f"Only {count} of {count + len(seal.left_out)} contributors can take part, and "
            f"`min_contributors` is {least}. The study stays open. Left out are{lines}"
        )


def absences(left_out: Mapping[str, str], most: int | None = _NAMES_SHOWN) -> list[str]:
    """A line for each reason."""
    names = defaultdict(list)
    for name in sorted(left_out):
        names[left_out[name]].append(name)
    return [
        ", ".join(each[:most])
        + (f" and {len(each) - most:,} more" if most and len(each) > most else "")
        + f": {reason}"
        for reason, each in names.items()
    ]
