"""A contributor sends each party its share, and gets a receipt from each.

Shares and their id follow from the data and a fresh nonce. If some party cannot be reached, the
nonce waits in a file beside the key, so that the same data later gives the missing share. That file
goes once all have theirs, and with it all that could make a share again. It is JSON: `version` 1,
the `nonce`, the `submission` and the `receipts` so far.
"""

import asyncio
import json
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from engine.config.cluster import Cluster
from engine.errors import Error, MismatchError, PeerError
from engine.files.durable import replacing
from engine.net.endpoint import Endpoint, Refused, dial
from engine.net.healing import pauses
from engine.net.identity import Identity, fingerprint
from engine.net.link import Link
from engine.ring.array import RingArray
from engine.workflows.contributors.exchange import HELLO, ID_BYTES, is_same_study, require_addresses
from engine.workflows.contributors.form import split
from engine.workflows.contributors.inbox import Receipt

_log = logging.getLogger("engine.study")
_PENDING_VERSION = 1
_REMINDER_SECONDS = 2.0


class _Submission(NamedTuple):
    nonce: bytes
    seed: bytes
    id: bytes

    @classmethod
    def of(cls, arrays: Sequence[RingArray], digest: str, nonce: bytes) -> "_Submission":
        """Keyed by the data too, so that a nonce never masks two different tables alike."""
        hashed = blake2b(digest.encode(), key=nonce)
        for array in arrays:
            hashed.update(array.pack().data)
        return cls(nonce, hashed.digest()[:32], hashed.digest()[32 : 32 + ID_BYTES])


async def submit(
    cluster: Cluster, me: str, identity: Identity, digest: str, arrays: Sequence[RingArray]
) -> list[Receipt]:
    """Wait for each party for up to `wait`. Raises unless all have their shares in the end."""
    require_addresses(cluster)
    own = next(member for member in cluster.contributors if member.name == me)
    settings, parties = cluster.settings, sorted(member.name for member in cluster.parties)
    endpoint = Endpoint(
        me, [*cluster.parties, own], identity, hello=HELLO, timeout=settings.timeout
    )
    shown = fingerprint(identity.check())
    pending = identity.key.with_name(f"{me}.{digest[:12]}.pending")
    submission, receipts = await asyncio.to_thread(_resume, pending, arrays, digest)
    shares = await asyncio.to_thread(split, arrays, submission.seed, parties)

    async def serve(party: str) -> None:
        # A party that has given its receipt is offered the share again, but is not waited for.
        wait = 0 if party in receipts else settings.wait
        received = await _deliver(endpoint, party, digest, submission.id, shares[party], wait)
        receipts[party] = Receipt(party, me, submission.id.hex(), received, shown)

    try:
        ends = await asyncio.gather(*map(serve, parties), return_exceptions=True)
    finally:
        is_kept = 0 < len(receipts) < len(parties) and _keep(pending, submission, receipts)
    errors = [
        error
        for party, error in zip(parties, ends, strict=True)
        if error and not (party in receipts and type(error) is PeerError)
    ]
    if not errors:
        for party in (party for party, error in zip(parties, ends, strict=True) if error):
            _log.info("%s is away now. Its receipt is that of %s.", party, receipts[party].received)
        with suppress(OSError):
            pending.unlink()
        return [receipts[party] for party in parties]
    for error in errors:
        if not isinstance(error, Error):
            raise error
    lines = [*map(str, errors), "The submission counts only once every party has its share."]
    if receipts:
        lines.append("Until then, an earlier submission does not count either.")
    if is_kept:
        done = " and ".join(sorted(receipts))
        lines.append(f"Submit the same data again later. {done} need not be up then.")
    if isinstance(first := errors[0], PeerError):
        raise PeerError(first.peer, "\n".join(lines))
    raise MismatchError("\n".join(lines))


async def _deliver(
    endpoint: Endpoint, party: str, digest: str, id: bytes, share: bytes, wait: float
) -> str:
    """When the party stored it. A link that breaks is dialled again."""
    loop, pause = asyncio.get_running_loop(), pauses()
    began, has_reminded = loop.time(), False
    while True:
        try:
            link = await dial(endpoint, party)
        except Refused as refusal:
            raise Refused(party, f"{refusal} Or it has stopped collecting.") from None
        except PeerError as error:
            failure = error
        else:
            try:
                return await _hand_over(link, digest, id, share)
            except Refused:
                raise
            except PeerError as error:
                failure = error
            except (ValueError, TypeError, KeyError):
                raise Refused(party, f"{party} gave a malformed answer.") from None
            finally:
                await link.close()
        if loop.time() - began >= wait:
            raise PeerError(party, str(failure))
        if not has_reminded and loop.time() - began > _REMINDER_SECONDS:
            _log.info("%s Trying for up to %g s (`wait`).", failure, wait)
            has_reminded = True
        await asyncio.sleep(next(pause))


async def _hand_over(link: Link, digest: str, id: bytes, share: bytes) -> str:
    if not await is_same_study(link, digest):
        raise MismatchError(
            f"{link.peer} collects for another study, and was sent nothing. Compare what "
            "`hushring check` shows there and here."
        )
    channel = link.channel()
    channel.connect((await link.receive())["channel"])
    link.post({"submission": id, "size": len(share), "channel": channel.number})
    channel.send([share])
    answer = await link.receive()
    if "refusal" in answer:
        raise Refused(link.peer, f"{link.peer} refused the submission: {answer['refusal']}.")
    return str(answer["received"])


def _resume(
    pending: Path, arrays: Sequence[RingArray], digest: str
) -> tuple[_Submission, dict[str, Receipt]]:
    """The unfinished submission of this data, or else a new one, which is always safe."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        kept = json.loads(pending.read_bytes())
        earlier = _Submission.of(arrays, digest, bytes.fromhex(kept["nonce"]))
        if (kept["version"], kept["submission"]) == (_PENDING_VERSION, earlier.id.hex()):
            return earlier, {x["party"]: Receipt(**x) for x in kept["receipts"]}
        pending.unlink()
    return _Submission.of(arrays, digest, os.urandom(32)), {}


def _keep(pending: Path, submission: _Submission, receipts: dict[str, Receipt]) -> bool:
    kept = {
        "version": _PENDING_VERSION,
        "nonce": submission.nonce.hex(),
        "submission": submission.id.hex(),
        "receipts": [receipt._asdict() for receipt in receipts.values()],
    }
    try:
        with replacing(pending) as file:
            file.write(json.dumps(kept).encode())
    except OSError as error:
        _log.warning("Cannot write %s: %s. A new try needs every party.", pending, error.strerror)
        return False
    return True
