"""What the parties say to each other about a job. Each message has the sender's number for it.

- join: the job's name, its topic and terms in blinded form, and fresh randomness for its keys;
- compare: a further flight of the private test of the terms;
- ask, answer: a service's private test of whether the job is on a plan that it serves;
- done: the sender has its results, and has sent all that the others need;
- relay: the sender has heard everyone's done, and passes on the third party's;
- leave: it gives up, with a reason from a fixed list. No detail of its data goes along. If
  another party is the cause, it adds how that one ended the job.
"""

from collections.abc import Mapping
from typing import Any

from engine.errors import REFILL, Error, MismatchError, PeerError, PreprocessingError
from engine.runtime.jobs.terms import MAX_PARTS, Terms

Message = Mapping[str, Any]

KEY_BYTES = 32
WITHDREW = "withdrew"
"""For every fault of a party's own. Which it was could tell something about its input."""

_REASONS = {
    WITHDREW: "withdrew from job {}",
    "declined": "declined job {}",
    "cancelled": "cancelled job {}",
    "busy": "has too many jobs waiting to take job {}",
}
_FIELDS: dict[str, dict[str, Any]] = {
    "join": {
        "name": str,
        "topic": str | bytes,
        "points": list,
        "offline": int,
        "nonce": bytes,
        "lasting": bytes,
        "secret": bytes,
    },
    "compare": {"points": list},
    "ask": {"name": str, "points": list},
    "answer": {"points": list},
    "done": {},
    "relay": {"done": dict},
    "leave": {"reason": str, "blame": str, "text": str, "part": str},
}


def check_message(message: Message) -> None:
    """Raise ValueError or KeyError unless a peer's message has the fields of its type."""
    fields = {"number": int, **_FIELDS[message["type"]]}
    if not all(isinstance(message[name], kind) for name, kind in fields.items()):
        raise ValueError("a field of the wrong type")
    keys = [message[name] for name in ("nonce", "lasting", "secret") if name in fields]
    keys += message["points"] if "points" in fields else []
    if len(keys) > MAX_PARTS or not all(isinstance(k, bytes) and len(k) == KEY_BYTES for k in keys):
        raise ValueError("a key of the wrong size")
    if "leave" in message:
        check_message({**message["leave"], "type": "leave", "number": 0})


def parting(cause: BaseException | str) -> Message:
    """Only our own texts about peers, terms and stores may travel: any other could quote data."""
    reason, blame, text, part = WITHDREW, "", "", ""
    if isinstance(cause, str):
        reason = cause
    elif isinstance(cause, PeerError):
        reason, blame, text = "peer", cause.peer, str(cause)
    elif isinstance(cause, MismatchError):
        reason, text, part = "mismatch", cause.told, cause.part
    elif isinstance(cause, PreprocessingError):
        reason, text = "short" if cause.refill else "store", cause.cause
    elif not isinstance(cause, Exception):
        reason = "cancelled"
    return {"reason": reason, "blame": blame, "text": text, "part": part}


def explained(leave: Message, peer: str, me: str, job: str, terms: Terms) -> Error:
    """The error that a peer's leave means here."""
    if leave["reason"] in ("store", "short"):
        return PreprocessingError(leave["text"], REFILL if leave["reason"] == "short" else "")
    if leave["reason"] == "mismatch":
        return MismatchError(leave["text"], leave["part"], terms.get(leave["part"]))
    if leave["reason"] == "peer" and leave["blame"] != me:
        return PeerError(leave["blame"], f"{peer} left job {job!r}: {leave['text']}")
    if leave["reason"] == "peer":
        return PeerError(peer, f"{peer} gave up on job {job!r}: {leave['text']}")
    reason = _REASONS.get(leave["reason"], _REASONS[WITHDREW])
    return PeerError(peer, f"{peer} {reason.format(repr(job))}.")
