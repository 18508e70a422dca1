"""What a journal's entries hold, as JSON. A change here needs a new format and a migration."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from raddle._core import allocator as core
from raddle._core.protocol import Ask, AskRow, ConstrainedAsk
from raddle.backend.manager import Submission
from raddle.driver.definition import GroupDefinition
from raddle.driver.recovery.journal import Entry, Journal
from raddle.driver.sites import SiteSpec, site_at
from raddle.model.policy import Policy

_SUBMISSION = "name queue tags tracking_url files environment file_systems viewers application_type"
_GROUP = "group target next_index failure gone blocks"
_WORKER = "index attempts failures succeeded launched ready leaving site container host granted"
_SITE = "site next_ask excluded"


@dataclass(frozen=True)
class Saved:
    """An application as it was saved, or what has changed in it.

    Attributes:
        remembered: By site, what its manager needs to attach. The first is the site of the application's id.
        definitions: The groups that are new, in the allocator's order.
        log: The allocator's records, oldest first.
    """

    submission: Submission
    policy: Policy
    sites: Mapping[str, SiteSpec]
    remembered: Mapping[str, Mapping[str, Any]] = field(repr=False)
    definitions: list[GroupDefinition]
    log: list[core.Records]

    def opening(self) -> Entry:
        """What never changes, for the first entry."""
        return {
            "submission": _fields(self.submission, _SUBMISSION),
            "policy": self.policy.to_dict(),
            "clusters": [
                {"name": name, "on": each.address, "weight": each.weight} for name, each in self.sites.items()
            ],
        }

    def changes(self) -> Entry:
        """The definitions and records. A kind of which there are none is left out."""
        entry = {
            "definitions": [definition.to_dict() for definition in self.definitions],
            "groups": [_group_fields(group) for records in self.log for group in records.groups],
            "sites": [_site_fields(site) for records in self.log for site in records.sites],
        }
        return {kind: records for kind, records in entry.items() if records}

    @classmethod
    def read(cls, journal: Journal) -> Self:
        """Read all entries, as one."""
        return cls.of(journal.read())

    @classmethod
    def of(cls, entries: list[Entry]) -> Self:
        """A journal's entries, as one."""
        latest = {key: value for entry in entries for key, value in entry.items()}

        def every(kind: str) -> list[Entry]:
            return [each for entry in entries for each in entry.get(kind, ())]

        return cls(
            Submission(**latest["submission"]),
            Policy.from_dict(latest["policy"]),
            {each["name"]: site_at(each["on"], each["weight"]) for each in latest["clusters"]},
            latest["remembered"],
            list(map(GroupDefinition.from_dict, every("definitions"))),
            [core.Records(list(map(_read_group, every("groups"))), list(map(_read_site, every("sites"))))],
        )


def _fields(record: object, names: str, rare: str = "") -> Entry:
    """The `rare` ones are left out where they are None or false, which is their default."""
    values = ((name, getattr(record, name)) for name in rare.split())
    given = {name: value for name, value in values if value is not None and value is not False}
    return {name: getattr(record, name) for name in names.split()} | given


def _group_fields(group: core.SavedGroup) -> Entry:
    return _fields(group, _GROUP, "cancelled") | {
        "worker_of": base64.b64encode(group.worker_of.astype("<i4").tobytes()).decode(),
        "workers": [_fields(worker, _WORKER, "rank port") for worker in group.workers],
    }


def _read_group(stored: Entry) -> core.SavedGroup:
    worker_of = np.frombuffer(base64.b64decode(stored["worker_of"]), "<i4")
    workers = [core.SavedWorker(**worker) for worker in stored["workers"]]
    return core.SavedGroup(**stored | {"worker_of": worker_of, "workers": workers})


def _site_fields(site: core.SavedSite) -> Entry:
    return _fields(site, _SITE) | {
        "asks": [
            _fields(ask, "id priority size label") | {"rows": [[row.name, row.relax] for row in ask.rows]}
            for ask in site.asks
        ],
        "constrained_asks": [_fields(ask, "id priority size tag") for ask in site.constrained_asks],
    }


def _read_site(stored: Entry) -> core.SavedSite:
    asks = [
        Ask(**ask | {"rows": [AskRow(name, 0, relax) for name, relax in ask["rows"]]})
        for ask in stored["asks"]
    ]
    constrained = [ConstrainedAsk(**ask, count=0, constraint=None) for ask in stored["constrained_asks"]]
    return core.SavedSite(**stored | {"asks": asks, "constrained_asks": constrained})
