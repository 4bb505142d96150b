"""Finds out whether one store is this database's, and keeps its marker up to date if so."""

import hashlib
import math
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import anyio

from reconciler.ownership.marker import Marker
from reconciler.ownership.tables import Held, Judgement, OwnershipTables, Question
from reconciler.reasons import Reason
from reconciler.stores.calls import NotPermitted, Outage
from reconciler.stores.markers import PREFIX, Changed, Markers, NoMarkers, Stored, Unwritable
from reconciler.telemetry.logs import log

JOURNAL = "journal"
# How often a daemon reads each marker when it has no work there.
CHECK_SECONDS = 5

_TRIES = 4
_SIBLING_SECONDS = 2
_UNWRITABLE_SECONDS = 60
_NO_BATCH = Held()


class Look(NamedTuple):
    """What a store holds under this installation's name, and what the database makes of it."""

    stored: Stored | None
    marker: Marker | None
    verdict: Judgement

    @property
    def torn(self) -> bool:
        return bool(self.stored and not self.marker)

    @property
    def ours(self) -> bool:
        return self.verdict.ours and not self.torn

    @property
    def is_swapped(self) -> bool:
        """Whether it is this database's, but under another name."""
        return self.ours and self.verdict.swapped


def address_hash(markers: Markers) -> str:
    return hashlib.sha256(markers.address.encode(errors="surrogateescape")).hexdigest()


class Ownership:
    def __init__(self, name: str, markers: Markers, tables: OwnershipTables, group: Mapping[str, "Ownership"]) -> None:
        """`group` holds all the stores of this process, this one among them."""
        self.name = name
        self.markers = markers
        self.address = address_hash(markers)
        self.takes_marker = not isinstance(markers, NoMarkers)
        # The last check's verdict. It can end work that is under way, and never allows any.
        self.foreign = False
        # Why, if it is foreign.
        self.refusal = Reason.STORE_NOT_OURS
        # Whether the last look found no marker.
        self.unmarked = False
        self._tables = tables
        self._writing = anyio.Lock()
        self._group = group
        self._installation = ""
        self._has_own_token = False
        self._unwritable_until = 0.0 if self.takes_marker else math.inf
        # When the first of the reads began that the store has not answered.
        self._silent_since: float | None = None

    @property
    def marker_name(self) -> str:
        return PREFIX + self._installation

    async def look(self) -> Look:
        """Changes nothing. Raises Outage."""
        self._installation = await self._tables.installation()
        stored, marker = await self._read()
        return Look(stored, marker, await self._tables.judge(self._question(marker)))

    async def note(self, held: Held = _NO_BATCH, *, fresh: bool = False) -> Look:
        """Looks, and has the database remember its verdict. Raises Outage, and NotPermitted if `held` is not."""
        for _ in range(2):
            installation = self._installation = self._installation or await self._tables.installation()
            stored, marker = await self._read()
            if stored and not marker:
                raise Outage(Reason.MARKER_UNREADABLE)
            if verdict := await self._tables.check(installation, self._question(marker), fresh, held):
                return Look(stored, marker, verdict)
            self._installation = await self._tables.installation()
        raise NotPermitted

    async def check(self, held: Held = _NO_BATCH, sees_ours: Callable[[], Awaitable[bool]] | None = None) -> bool:
        """Whether this database may change the store now. It asks both the store and the database every time.

        `sees_ours` says whether one of our objects is there, so that a missing marker is to be written.
        """
        foreign = not await self._check(held, sees_ours)
        if foreign and not self.foreign:
            log.error(self.refusal.value, store=self.name)
        elif self.foreign and not foreign:
            log.info("store_is_ours", store=self.name)
        self.foreign = foreign
        return not foreign

    async def _check(self, held: Held, sees_ours: Callable[[], Awaitable[bool]] | None) -> bool:
        for tried in range(_TRIES):
            look = await self.note(held)
            self.refusal = Reason.STORE_SWAPPED if look.is_swapped else Reason.STORE_NOT_OURS
            if look.is_swapped:
                return False
            writable = time.monotonic() >= self._unwritable_until
            if look.ours and not (look.marker and writable):
                # No token can tell a clone here, so the other stores have a say.
                await self._note_siblings()
                look = await self.note(held)
                if not look.verdict.agreed:
                    return False
            # After a lost race, the marker is another replica's, and new enough.
            if not look.ours or not writable or (tried and look.marker):
                return look.ours
            if not (look.marker or await self.markers.is_trusted() or (sees_ours and await sees_ours())):
                return True
            try:
                return await self._renew(look, held)
            except Unwritable:
                log.debug("marker_not_writable", store=self.name)
                self._unwritable_until = time.monotonic() + _UNWRITABLE_SECONDS
            except Changed:
                continue
        raise Outage(Reason.MARKER_UNREADABLE)

    async def _renew(self, look: Look, held: Held) -> bool:
        if not self._has_own_token:
            # Each process begins with a token of its own, and so does each single run.
            look = await self.note(held, fresh=True)
            self._has_own_token = True
            if not look.ours:
                return False
        verdict = look.verdict
        store = look.marker.store if look.marker else str(uuid.uuid4())
        marker = Marker(store, verdict.database, verdict.token, verdict.at, verdict.siblings)
        if look.marker and (look.marker.token, look.marker.siblings) == (marker.token, marker.siblings):
            return True
        async with self._writing:
            await self.markers.write(self.marker_name, marker.encode(), look.stored)
        return bool(look.marker) or (await self.note(held)).ours

    async def _note_siblings(self) -> None:
        """For one that does not answer, its last verdict stands, and only its own loop goes on asking."""
        for sibling in self._group.values():
            now = time.monotonic()
            patience = (sibling._silent_since or now) + _SIBLING_SECONDS - now
            if sibling is not self and sibling.takes_marker and patience > 0:
                with anyio.move_on_after(patience), suppress(Outage):
                    await sibling.note()

    async def _read(self) -> tuple[Stored | None, Marker | None]:
        self._silent_since = self._silent_since or time.monotonic()
        stored = await self.markers.read(self.marker_name)
        self._silent_since = None
        self.unmarked = stored is None
        return stored, Marker.decode(stored.data) if stored else None

    def _question(self, marker: Marker | None) -> Question:
        siblings = [name for name in self._group if name != self.name]
        return Question(self.name, self.address, marker.encode().decode() if marker else None, siblings)


def owners_of(places: Mapping[str, Markers], tables: OwnershipTables) -> dict[str, Ownership]:
    group: dict[str, Ownership] = {}
    group.update({name: Ownership(name, markers, tables, group) for name, markers in places.items()})
    return group
