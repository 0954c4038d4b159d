"""The cluster: the parties, where they are, the certificates that identify them, the settings.

A scenario file is a cluster file with more keys. A run on one machine needs only the names, so
reading the entries (`read_parties`) is apart from reading the certificates (`cluster_of`).
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations
from pathlib import Path
from typing import Any, NamedTuple

from engine.config.document import Document, Location, unknown_key
from engine.config.document import unknown_party as unknown_party
from engine.config.settings import NAMES, SettingError, Settings
from engine.errors import ConfigError
from engine.net.address import Address, Member
from engine.net.identity import Identity, read_certificate, roles_of

DEALER = "dealer"
CONTRIBUTORS = "contributors"
MIN_CONTRIBUTORS = 3
_SCENARIO_KEYS = ("program", "model", "inputs", "outputs", "repeat", "roles", "shards", "min_group")
_KEYS = (*NAMES, "parties", DEALER, CONTRIBUTORS, "min_contributors", *_SCENARIO_KEYS)
_RESERVED = ("public", "shared", DEALER)
_NAME = re.compile(r"\w[\w.-]{0,63}")  # Names become file names.

Config = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Cluster:
    parties: tuple[Member, ...]
    dealer: Member | None
    settings: Settings
    certificate_files: Mapping[str, tuple[Path, ...]] = field(default_factory=dict, compare=False)
    contributors: tuple[Member, ...] = ()
    """Only those whose certificates are needed here; see `with_contributors`."""

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.parties]

    def identity(self, me: str, key: str | os.PathLike[str] | None = None) -> Identity:
        """The certificate that `me` presents, with its key: `key`, or the one beside it."""
        if me not in self.certificate_files:
            raise ConfigError(unknown_party(me, list(self.certificate_files)))
        certificates = self.certificate_files[me]
        keys = [Path(key) if key else path.with_suffix(".key") for path in certificates]
        present = [pair for pair in map(Identity, certificates, keys) if pair.key.exists()]
        if not present:
            places = " or ".join(dict.fromkeys(map(str, keys)))
            raise ConfigError(
                f"There is no key for {me} at {places}. "
                "Put it beside the certificate, or name it with --key (key= in Python)."
            )
        faults = []
        for identity in present:
            try:
                identity.check()
                return identity
            except ConfigError as error:
                faults.append(str(error))
        raise ConfigError("\n".join(dict.fromkeys(faults)))


class ListedParty(NamedTuple):
    """A party, the dealer or a contributor as the file gives it."""

    name: str
    address: Address | None
    certificates: tuple[Path, ...]
    location: Location


def load_cluster(config: Config, overrides: Mapping[str, Any]) -> Cluster:
    return cluster_of(_document(config), overrides)


def _document(config: Config | Document) -> Document:
    if isinstance(config, Document):
        return config
    if isinstance(config, Mapping):
        return Document(config)
    if not isinstance(config, str | os.PathLike):
        raise ConfigError(f"A cluster is a path or a mapping, not {type(config).__name__}.")
    from engine.config.yaml_file import read_yaml  # A caller with a mapping never loads YAML.

    return read_yaml(Path(config))


def cluster_of(document: Document, overrides: Mapping[str, Any]) -> Cluster:
    parties = read_parties(document)
    settings = read_settings(document, overrides, len(parties))
    entries = list(parties)
    if settings.traits.has_dealer:
        if DEALER not in document.data:
            raise document.error(
                ("protocol",), f"Protocol {settings.protocol} needs a `dealer` entry."
            )
        entries.append(_entry(document, (DEALER,), DEALER, document.data[DEALER]))
    members = [_member(document, entry) for entry in entries]
    for (_, first), (entry, second) in combinations(zip(entries, members, strict=True), 2):
        if fault := _clash(first, second):
            raise document.error(entry.location, f"{first.name} and {second.name} {fault}")
    for (entry, first), (_, second) in permutations(zip(entries, members, strict=True), 2):
        if fault := _missing_role(first, second):
            raise document.error(
                (*entry.location, "certificate"),
                f"{first.name}'s certificate lacks the extended key usage {fault} {second.name}. "
                "Use one with both serverAuth and clientAuth, or one from `hushring keygen`.",
            )
    return Cluster(
        parties=tuple(members[: len(parties)]),
        dealer=members[-1] if len(members) > len(parties) else None,
        settings=settings,
        certificate_files={entry.name: entry.certificates for entry in entries},
    )


def with_contributors(cluster: Cluster, config: Config | Document, names: Iterable[str]) -> Cluster:
    """With the certificates of these contributors. A contributor needs no other's."""
    document = _document(config)
    listed = {entry.name: entry for entry in read_contributors(document)}
    members, files = [], dict(cluster.certificate_files)
    for name in names:
        if name not in listed or not listed[name].certificates:
            raise document.error(
                listed[name].location if name in listed else (CONTRIBUTORS,),
                f"The contributor {name} has no certificate. It makes one with `hushring keygen "
                f"{name}`. Write `contributors` as a mapping, as in {{{name}: {name}.crt}}.",
            )
        members.append(_member(document, listed[name]))
        files[name] = listed[name].certificates
    return replace(cluster, contributors=tuple(members), certificate_files=files)


def require_hiding(settings: Settings) -> None:
    if not settings.traits.hides:
        raise ConfigError(
            f"Protocol {settings.protocol} keeps nothing secret, so it takes no submissions. "
            "Use it in a local `hushring run`."
        )


def bare_cluster(config: Config, overrides: Mapping[str, Any]) -> Cluster:
    """The parties and `wait`, whatever else is wrong: enough to tell them that we withdraw."""
    document = _document(config)
    entries = _party_entries(document)
    try:
        given = {**document.data, **overrides}
        settings = Settings.resolve({"wait": given["wait"]}, len(entries))
    except (KeyError, SettingError):
        settings = Settings.resolve({}, len(entries))
    members = tuple(_member(document, entry) for entry in entries)
    return Cluster(members, None, settings, {entry.name: entry.certificates for entry in entries})


def read_settings(document: Document, overrides: Mapping[str, Any], parties: int) -> Settings:
    written = {name: document.data[name] for name in NAMES if name in document.data}
    try:
        return Settings.resolve({**written, **overrides}, parties)
    except SettingError as error:
        if error.name in overrides:
            raise ConfigError(str(error)) from None
        location = (error.name if error.name in written else "parties",)
        value = written.get(error.name)
        quoted = isinstance(value, str) and (value.isdigit() or value in ("true", "false"))
        raise document.error(location, str(error) + " Remove the quotes." * quoted) from None


def read_parties(document: Document) -> list[ListedParty]:
    for key in document.data:
        if key not in _KEYS:
            raise document.error((key,), unknown_key(key, _KEYS))
    return _party_entries(document)


def _party_entries(document: Document) -> list[ListedParty]:
    parties = document.data.get("parties")
    if isinstance(parties, Mapping):
        entries = [_entry(document, ("parties", name), name, parties[name]) for name in parties]
    elif isinstance(parties, list | tuple):
        entries = [_entry(document, ("parties", at), name, {}) for at, name in enumerate(parties)]
    else:
        raise document.error(
            ("parties",),
            "`parties` must list the parties, as in [alice, bob, carol], "
            "or map each name to its `address` and `certificate`.",
        )
    _require_names(document, entries, "party", set())
    return entries


def read_contributors(document: Document) -> list[ListedParty]:
    given = document.data.get(CONTRIBUTORS, [])
    if isinstance(given, Mapping):
        written = [
            (name, name, x if isinstance(x, Mapping | None) else {"certificate": x})
            for name, x in given.items()
        ]
    elif isinstance(given, list | tuple):
        written = [(at, name, None) for at, name in enumerate(given)]
    if CONTRIBUTORS in document.data and not (given and isinstance(given, Mapping | list | tuple)):
        raise document.error(
            (CONTRIBUTORS,),
            "`contributors` must list their names, or map each name to its certificate.",
        )
    entries = [_entry(document, (CONTRIBUTORS, at), name, x) for at, name, x in written]
    for entry in entries:
        if entry.address:
            raise document.error(entry.location, "A contributor only dials, and has no `address`.")
    parties = {entry.name.casefold() for entry in _party_entries(document)}
    if entries and CONTRIBUTORS in parties:
        raise document.error(("parties",), "In a study, no party can be named `contributors`.")
    _require_names(document, entries, "contributor", parties)
    return entries


def _require_names(
    document: Document, entries: list[ListedParty], role: str, parties: set[str]
) -> None:
    seen: set[str] = set()
    for entry in entries:
        if fault := name_fault(entry.name, role):
            raise document.error(entry.location, fault)
        # Some file systems do not tell Alice.key from alice.key.
        if entry.name.casefold() in seen:
            raise document.error(entry.location, f"The {role} {entry.name!r} is listed twice.")
        if entry.name.casefold() in parties:
            raise document.error(
                entry.location,
                f"{entry.name} is a party. To contribute too, it needs a second name and key.",
            )
        seen.add(entry.name.casefold())


def name_fault(name: object, role: str = "party") -> str | None:
    """Why this cannot name a party or a contributor, if it cannot."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        return f"{name!r} cannot name a {role}. Use text of up to 64 letters, digits, _, . and -."
    if name in _RESERVED or (name == CONTRIBUTORS and role != "party"):
        return f"{name!r} has a meaning of its own and cannot name a {role}."
    return None


def _entry(document: Document, location: Location, name: str, given: object) -> ListedParty:
    from engine.config.entry import PartyEntry  # pydantic is slow to import, and few callers read.

    entry = PartyEntry.read(document, location, name, {} if given is None else given)
    return ListedParty(name, entry.address, tuple(map(document.path, entry.certificate)), location)


def _member(document: Document, entry: ListedParty) -> Member:
    if not entry.certificates:
        raise document.error(
            entry.location,
            f"{entry.name} has no certificate. Make one with `hushring keygen {entry.name}`, and "
            f'write `{entry.name}: {{address: "HOST:PORT", certificate: {entry.name}.crt}}`.',
        )
    with document.blaming((*entry.location, "certificate"), ConfigError):
        return Member(entry.name, entry.address, tuple(map(read_certificate, entry.certificates)))


def _missing_role(member: Member, peer: Member) -> str | None:
    ours, theirs = (set[str]().union(*map(roles_of, m.certificates)) for m in (member, peer))
    if member.name != DEALER and peer.address and "serverAuth" in theirs:
        return None if "clientAuth" in ours else "clientAuth, which it needs to dial"
    if member.address and "serverAuth" not in ours:
        return "serverAuth, which it needs to answer"
    return None


def _clash(first: Member, second: Member) -> str | None:
    if set(first.certificates) & set(second.certificates):
        return "have the same certificate. Each needs its own."
    if first.address is None and second.address is None:
        return "cannot reach each other. One of them needs an `address`."
    if first.address == second.address:
        return "have the same address."
    return None
