"""Every error that Hushring raises on purpose.

No message may show a share, a key or another party's data.
"""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

REFILL = "hushring preprocess FILE --runs N --store DIR"


class Error(Exception):
    """The base of Hushring's errors."""


class TraceError(Error):
    """A function cannot become a plan. The message names the user's line.

    Where it does, `file` holds that line, and `reason` is the message without it.
    """

    def __init__(self, message: str, file: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.file, self.reason = file, reason


class InputError(Error):
    """A value, a file or an argument does not fit the plan. `at` may name it, and its key."""

    def __init__(self, message: str, *at: str) -> None:
        super().__init__(message)
        self.at = at


class ConfigError(Error):
    """A setting, a scenario, a cluster file or an identity is wrong."""


class PeerError(Error):
    """Another party, named by `peer`, is absent, lost, or gave up a job."""

    def __init__(self, peer: str, message: str) -> None:
        super().__init__(peer, message)
        self.peer = peer

    def __str__(self) -> str:
        return str(self.args[1])


class MismatchError(Error):
    """The parties disagree on what to run. No share has moved.

    `told` is what the peers may hear. Only this party is shown `own`, its side of the `part`.
    """

    def __init__(self, told: str, part: str = "", own: object = None) -> None:
        super().__init__(told)
        self.told, self.part, self.own = told, part, own

    def __str__(self) -> str:
        own = f" This party has: {self.own}." if isinstance(self.own, str) else ""
        hint = " Compare what `hushring check` or print(plan) shows at each party."
        return self.told + own + hint * (self.part == "the plan")


class PreprocessingError(Error):
    """Stored material is short, damaged or unsafe to use. If short, `refill` is what to type."""

    def __init__(self, cause: str, refill: str = "") -> None:
        advice = f"at both parties with `{refill}`, or with party.preprocess(plan, runs=N)"
        super().__init__(f"{cause}\nFill it {advice}." if refill else cause)
        self.cause, self.refill = cause, refill


class StudyError(Error):
    """A study is closed or has too few contributors, or its inbox fails."""


class RangeError(Error):
    """A result overflowed or left its domain."""


@contextmanager
def os_errors_as(kind: type[Error], failure: str) -> Iterator[None]:
    """Raise an OSError as `kind`, with the system's reason after the words `failure`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}.") from None


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence that names the nearest known word, to end a message with, or nothing."""
    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(str(word).lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def needs_extra(subject: str, extra: str) -> str:
    # Hushring is not on PyPI, where a command with its name could fetch a stranger's package.
    return f"{subject} needs the extra `{extra}`: in Hushring's clone, pip install -e '.[{extra}]'."
