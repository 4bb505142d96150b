"""Looking up and deleting the blobs of a container."""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice

from reconciler.reasons import Reason
from reconciler.stores.azure.address import ContainerAddress
from reconciler.stores.azure.client import Blob
from reconciler.stores.azure.container import Container, Sight
from reconciler.stores.azure.errors import AzureError
from reconciler.stores.azure.removal import Remover
from reconciler.stores.calls import Outage, PartialOutage, Permit, always, for_each
from reconciler.stores.cases import in_another_case
from reconciler.stores.locators import Locator, Written
from reconciler.stores.readings import choose_reading, named_among, spellings_of, without_claimed_spellings
from reconciler.stores.store import Age, Misspelled, Outcome, Result, Undated
from reconciler.stores.trust import StoreTrust

_REMEMBERED = 10_000


class ContainerObjects:
    def __init__(self, address: ContainerAddress, container: Container, trust: StoreTrust) -> None:
        self._address = address
        self._container = container
        self._trust = trust
        self._remover = Remover(container)
        # What was just listed for its age needs no second listing for its delete, which a changed blob refuses.
        self._aged: dict[str, Sight] = {}
        self.awaits_trust = False
        self._down = False

    async def identify(self, locators: Collection[Locator], permit: Permit) -> dict[Locator, Locator | Result]:
        objects: dict[Locator, Locator | Result] = {}
        absent: list[Locator] = []
        trusted = was_trusted = not locators or await self._trust.holds()

        async def identify_one(locator: Locator) -> None:
            nonlocal trusted
            objects[locator] = locator.at(locator.path)
            spellings = spellings_of(locator, locator.readings)
            if trusted and not (locator.others or locator.refusal or spellings):
                return
            try:
                found = {name: (await self._container.look_up(name, permit)).presence for name in locator.readings}
                trusted = trusted or any(presence.seen for presence in found.values())
                if result := choose_reading(locator, found) or await self._misspelled(spellings, permit):
                    objects[locator] = result
                elif locator.bare:
                    absent.append(locator)
            except AzureError as error:
                objects[locator] = error.reason

        with self.noting_outage():
            await for_each(locators, identify_one)
        if trusted and not was_trusted:
            await self._trust.add()
        elif absent and not trusted:
            self.awaits_trust = True
            objects.update(dict.fromkeys(absent, Reason.STORE_NOT_TRUSTED))
        return without_claimed_spellings(objects)

    async def named_by(self, objects: Collection[Locator], live: Collection[Written], permit: Permit) -> set[Locator]:
        async def has_any(names: frozenset[str]) -> bool:
            with suppress(AzureError):
                return bool(await self._present(names, permit))
            return False

        with self.noting_outage():
            return await named_among(objects, map(self._address.names_meant, live), has_any)

    async def exists(self, locator: Locator, permit: Permit) -> bool:
        return any([await self._container.shows(name, permit) for name in locator.readings])

    async def ages(self, objects: Collection[Locator], permit: Permit) -> dict[Locator, Age]:
        ages: dict[Locator, Age] = {}

        async def look_at(found: Locator) -> None:
            try:
                if (age := await self._age(found.path, permit)) is not None:
                    ages[found] = age
            except AzureError as error:
                ages[found] = error.reason

        with self.noting_outage():
            await for_each(objects, look_at)
        return ages

    async def delete(
        self,
        objects: Collection[Locator],
        permit: Permit,
        results: dict[Locator, Result],
        written_by: float = math.inf,
        *,
        absent: Collection[Locator] = (),
        doubt: bool = False,
    ) -> None:
        written_by = min(written_by, time.monotonic())
        # A delete could only hit what has been uploaded since the look-up.
        results.update(dict.fromkeys(absent, Outcome.MISSING))
        doomed: dict[Blob, tuple[Locator, Sight]] = {}

        async def find(found: Locator) -> None:
            try:
                sight = self._aged.pop(found.path, None) or await self.look_at_path(found.path, permit)
            except AzureError as error:
                results[found] = error.reason
                return
            if not sight.current:
                results[found] = sight.once_gone(Outcome.MISSING)
            elif sight.current.path != found.path:
                results[found] = Reason.OBJECT_NOT_A_FILE
            elif sight.current.written > written_by:
                results[found] = Reason.OBJECT_TOO_YOUNG
            else:
                doomed[sight.current] = found, sight

        def note(blob: Blob, result: Outcome | Reason) -> None:
            found, before = doomed[blob]
            results[found] = before.once_gone(result) if isinstance(result, Outcome) else result

        with self.noting_outage():
            await for_each(set(objects).difference(absent), find)
            await self._remover.remove(list(doomed), permit, note, doubt=doubt)

    async def probe(self) -> None:
        # While work goes on, a new client would break the calls in flight.
        if self._down:
            await self._container.client.close()
        with self.noting_outage():
            await self._container.confirm_up(always)
        self._down = False
        if self.awaits_trust and not await self._trust.holds():
            raise PartialOutage(Reason.STORE_NOT_TRUSTED)

    async def look_at_path(self, path: str, permit: Permit) -> Sight:
        """A path that ends in a slash also stands for the directory of that name, but never for a file."""
        sight = await self._container.look_up(path, permit)
        return sight if sight.current or not path.endswith("/") else Sight(await self.directory(path, permit))

    async def directory(self, folder: str, permit: Permit) -> Blob | None:
        blob = (await self._container.look_up(folder[:-1], permit)).current
        return blob if blob and blob.is_directory else None

    def remember(self, sights: Mapping[str, Sight]) -> None:
        self._aged |= {name: sight for name, sight in sights.items() if sight.is_file}
        if len(self._aged) > _REMEMBERED:
            self._aged = dict(islice(self._aged.items(), len(self._aged) - _REMEMBERED // 2, None))

    @contextmanager
    def noting_outage(self) -> Iterator[None]:
        try:
            yield
        except Outage:
            self._down = True
            raise

    async def _age(self, name: str, permit: Permit) -> Age | None:
        sight = await self._container.look_up(name, permit)
        if sight.current:
            self.remember({name: sight})
            return sight.current.age if sight.is_file else Reason.OBJECT_NOT_A_FILE
        if await self._container.has_contents(f"{name}/", permit):
            return Reason.OBJECT_NOT_A_FILE
        if sight.has_history:
            return Undated(Outcome.DELETED)
        other = await in_another_case(partial(self._list_after, permit), self._address.prefix, name)
        return Misspelled((self._address.at(other),)) if other else None

    async def _list_after(self, permit: Permit, prefix: str, size: int, after: str) -> tuple[list[str], bool]:
        ask = partial(self._container.client.list_page, prefix, size, permit, start=after if after > prefix else "")
        page = await self._container.retry(ask, permit)
        return [blob.name for blob in page.blobs if blob.name > after], bool(page.marker)

    async def _misspelled(self, spellings: Iterable[str], permit: Permit) -> Misspelled | None:
        found = await self._present(spellings, permit)
        return Misspelled(tuple(map(self._address.at, found))) if found else None

    async def _present(self, names: Iterable[str], permit: Permit) -> list[str]:
        allowed = filter(self._address.allows, names)
        return [name for name in allowed if (await self._container.look_up(name, permit)).is_file]
