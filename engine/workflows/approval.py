"""The digest of all that decides what a workflow computes, and who learns it.

It holds nothing that may differ between the parties' copies, so each gets the same digest. That
digest is never sent: from it, a peer could guess a public value that was passed by mistake.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.compiler.compile import program_of
from engine.config.settings import Settings
from engine.errors import ConfigError
from engine.runtime.roster import format_of
from engine.workflows.workflow import Workflow


def agreed_settings(workflow: Workflow, settings: Settings) -> dict[str, Any]:
    """With the format that the plan gets."""
    return settings.agreed() | asdict(format_of(settings, program_of(workflow.plan).precision))


def approval_digest(
    workflow: Workflow,
    settings: Settings,
    parties: Iterable[str],
    public: Mapping[str, NDArray[Any]],
    *,
    meanings: Mapping[str, Any],
    secrets: Mapping[str, Sequence[str]] | None = None,
    shards: int | None = None,
) -> str:
    """SHA-256 in hex. `secrets` has the ids of each saved input."""
    content = {
        "plan": workflow.digest,
        "training": None,
        **workflow.terms,
        "shards": shards,
        "parties": sorted(parties),
        "settings": agreed_settings(workflow, settings),
        "formats": [
            astuple(format_of(settings, program_of(plan).precision))
            for plan in (*workflow.uses, *workflow.once.values())
        ],
        "public": {name: fingerprint(value) for name, value in public.items()},
        "secrets": secrets or {},
        "meanings": meanings,
    }
    return sha256(json.dumps(["hushring approval", content], sort_keys=True).encode()).hexdigest()


def require_approved(approved: str, digest: str) -> None:
    if str(approved).strip().lower() != digest:
        raise ConfigError(
            "This is not the approved plan, or not with the approved parties, settings and "
            "public or shared inputs. Review it with `hushring check`. --approve takes the "
            "digest on its last line, and not the digest of the plan alone.\n"
            f"  approved: {approved}\n  this run: {digest}"
        )


def fingerprint(array: NDArray[Any]) -> list[Any]:
    if array.dtype.kind == "f":  # Files spell a missing value with different bits.
        array = np.where(np.isnan(array), np.nan, array)
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return [array.dtype.kind, array.shape, sha256(data).hexdigest()]
