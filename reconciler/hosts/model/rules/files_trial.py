"""Tries a `files` rule on sampled rows: whether they lead to real objects, and to any that is not theirs alone."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from reconciler.hosts.model import sql, templates
from reconciler.hosts.model.defaults import default_locators
from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.mistakes import printable, quoted
from reconciler.hosts.model.objects import NO_STORE, Objects, is_relative
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.rules.folders import folders_in
from reconciler.hosts.model.rules.rule import LEAKS, Reach
from reconciler.hosts.model.sampling import ROWS, Sampler
from reconciler.hosts.model.tables import fields
from reconciler.reasons import NOT_CONFIGURED, Reason
from reconciler.stores.locators import Locator

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.files import FilesRule

# So many rows with one locator suggest a default picture or a placeholder.
MANY_ROWS = 5
# Locators are short, and the more of them are read, the likelier it is that a rare kind is among them.
_LOCATORS = 20_000
# A folder with fewer objects may just have lost them. Only the largest folders are tried, each with a few look-ups.
_FOLDER_OBJECTS = 3
_FOLDERS = 50
_FOLDER_LOOK_UPS = 20


class FilesTrial:
    def __init__(self, rule: "FilesRule", every: list["FilesRule"], sampler: Sampler, objects: Objects) -> None:
        self._rule = rule
        self._sampler = sampler
        self._objects = objects
        self._column = f"{rule.table.label}.{fields(rule.at)[-1].column}"
        kept = [
            (objects.place(text, each.store, text[-1] in ("/", each.ending)), text)
            for each in every
            for text in each.keep
        ]
        self._kept = {self._name(placed, text) for placed, text in kept}
        self._kept_texts = folders_in(text for _, text in kept)
        self._kept_prefixes = [placed for placed, _ in kept if isinstance(placed, Locator) and placed.is_prefix]

    async def run(self, owner: Relation) -> tuple[Reach, list[Caution]]:
        rows = await self._sampler.rendered(owner, [self._rule.at], _LOCATORS, when=self._rule.when)
        locators = [locator for (locator,) in rows or ()]
        placed = {locator: self._place(locator) for locator in locators}
        real = {locator: each for locator, each in placed.items() if isinstance(each, Locator)}
        sample = locators[:ROWS]
        existing = None
        if not self._objects.stores:
            self._sampler.skipped |= NO_STORE
        elif rows is not None:
            existing = await self._objects.existing(real[locator] for locator in sample if locator in real)
        found = None if existing is None else sum(real.get(locator) in existing for locator in sample)
        owned = [locator for locator in locators if not self._is_kept(placed[locator], locator)]
        cautions = list(self._unreachable(sample, placed))
        if self._rule.owns:
            cautions += [*self._shared(owned), *[each async for each in self._default()]]
        if existing is not None:
            own = {real[locator] for locator in owned if locator in real}
            cautions += [each async for each in self._in_the_stores(own, existing)]
            if await self._names_folders(locator for locator in sample if real.get(locator) not in existing):
                cautions = self._suggest_under(cautions)
        return Reach(self._rule.place, "files", None if rows is None else len(sample), found), cautions

    def _place(self, locator: str) -> Locator | Reason | None:
        return self._objects.place(locator, self._rule.store, bool(self._rule.ending))

    def _is_kept(self, placed: Locator | Reason | None, text: str) -> bool:
        if self._name(placed, text) in self._kept or text.startswith(self._kept_texts):
            return True
        return isinstance(placed, Locator) and any(
            each.store == placed.store and placed.path.startswith(each.path) for each in self._kept_prefixes
        )

    @staticmethod
    def _name(placed: Locator | Reason | None, text: str) -> object:
        return (placed.store, placed.path) if isinstance(placed, Locator) else text

    def _evidence(self, kind: str, detail: str, at_stake: str, answer: str, *lines: str) -> Caution:
        entry = f"{kind}: {self._rule.table.label} at {templates.written(self._rule.at)}"
        return Caution(self._rule.place, kind, self._column, detail, entry, at_stake, answer, lines)

    def _keep(self, locator: str) -> str:
        return f"keep = [{', '.join(map(quoted, (*self._rule.keep, locator)))}]"

    def _unreachable(self, sample: list[str], placed: dict[str, Locator | Reason | None]) -> Iterator[Caution]:
        storeless = [locator for locator in sample if not self._rule.store and is_relative(locator)]
        if storeless:
            detail = (
                f"{len(storeless)} of {len(sample)} sampled locators are relative, so their objects cannot be removed. "
                'Add the name of their store, as in store = "local".'
            )
            yield Caution(self._rule.place, "relative_locators", self._column, detail)
        obstacles = Counter(placed[locator] for locator in sample if self._objects.stores and locator not in storeless)
        for reason, count in obstacles.items():
            if isinstance(reason, Reason):
                detail = f"{count} of {len(sample)} sampled locators cannot be followed ({reason}): check the settings."
                yield Caution(self._rule.place, reason, self._column, detail)

    def _shared(self, owned: list[str]) -> Iterator[Caution]:
        if (most := max(Counter(owned).values(), default=0)) >= MANY_ROWS:
            table = self._rule.table
            columns = ", ".join(dict.fromkeys(sql.identifier(field.column) for field in self._rule.reads))
            query = f"SELECT concat({columns}), count(*) FROM {table.sql} GROUP BY 1 ORDER BY 2 DESC LIMIT 5"
            yield self._evidence(
                "shared_locator",
                f"{most} sampled rows of {quoted(table.label)} share one locator, as they would a default picture.",
                "Its object is removed with the last of those rows, although the application may give it to the next.",
                f"If it is a default, find it with `{printable(query)}`, and give the rule this `keep`:",
                self._keep("THE LOCATOR, AS `at` RENDERS IT"),
            )

    async def _default(self) -> AsyncIterator[Caution]:
        for locator in default_locators(self._rule.table, self._rule.at):
            async for each in self._default_object(locator):
                yield each
                return

    async def _default_object(self, locator: str) -> AsyncIterator[Caution]:
        placed = self._place(locator)
        if self._is_kept(placed, locator):
            return
        if isinstance(placed, Locator):
            # If the store gives no answer, the object may well be there.
            exists = await self._objects.existing([placed]) != set()
        else:
            unset = placed in NOT_CONFIGURED
            exists = (unset or (placed is Reason.LOCATOR_OTHER_HOST and not self._objects.stores)) and "." in locator
        if exists:
            yield self._evidence(
                "default_locator",
                f"{quoted(self._column)} has a default that names an object.",
                "That object is removed with the last row that has the default, and every later row lacks it.",
                "To keep it for good, give the rule this `keep`:",
                self._keep(locator),
            )

    async def _in_the_stores(self, owned: set[Locator], existing: set[Locator]) -> AsyncIterator[Caution]:
        label, at = quoted(self._rule.table.label), quoted(templates.written(self._rule.at))
        links = [
            each
            for each in await self._objects.links(owned)
            if not self._is_kept(each, "") and not self._is_kept(each.at(f"{each.path}/"), "")
        ]
        if links:
            yield self._evidence(
                "symbolic_link",
                f"Sampled locators of {quoted(self._column)} are symbolic links: {len(links)}.",
                "A link does not keep the file that it leads to, so that file is removed with its own row.",
                "Let those rows name the files themselves, or replace the links with copies or hard links. "
                "`find -type l` lists them. A link is also safe if the file that it leads to is under `keep`.",
            )
        if self._rule.optional or not owned:
            return
        leaks = LEAKS if self._rule.owns else "The rule keeps nothing there. "
        answer = "Correct the template, its store or the settings. If these objects need not exist, add to the rule:"
        if not existing and not links:
            detail = f"No sampled row of {label} has an object at {at}."
            stake = leaks + "A sweep could take the real objects for orphans."
            yield self._evidence("nothing_found", detail, stake, answer, "optional = true")
        elif empty := [each for each in _top_folders(owned) if await self._is_empty(each, existing)]:
            detail = (
                f"Rows of {label} have objects at {at}, but none under {len(empty)} of the top folders that they name. "
                f"{sum(map(len, empty))} sampled locators lead there."
            )
            stake = leaks + "The folder may be a mount that is missing here, or may have been moved."
            yield self._evidence("empty_folder", detail, stake, answer, "optional = true")

    async def _names_folders(self, locators: Iterable[str]) -> bool:
        if self._rule.ending:
            return False
        placed = (
            self._objects.place(f"{each}/", self._rule.store, True) for each in islice(locators, _FOLDER_LOOK_UPS)
        )
        return bool(await self._objects.existing(each for each in placed if isinstance(each, Locator)))

    def _suggest_under(self, cautions: list[Caution]) -> list[Caution]:
        line = f"under = {quoted(templates.written(self._rule.at).removesuffix('/') + '/')}"
        answer = "Its locators name folders, and `at` removes only a single object. In place of `at`, write:"
        if all(each.kind != "nothing_found" for each in cautions):
            detail = f"Some sampled locators name folders, which only a rule with {line} removes or keeps."
            return [*cautions, Caution(self._rule.place, "folder", self._column, detail)]
        return [
            each._replace(answer=answer, lines=[line]) if each.kind == "nothing_found" else each for each in cautions
        ]

    async def _is_empty(self, folder: list[Locator], existing: set[Locator]) -> bool:
        return existing.isdisjoint(folder) and await self._objects.existing(folder[:_FOLDER_LOOK_UPS]) == set()


def _top_folders(locators: Iterable[Locator]) -> list[list[Locator]]:
    """The objects of each of the largest folders, just below the one that all of a store's have in common."""
    by_store: defaultdict[str, list[Locator]] = defaultdict(list)
    for each in sorted(locators, key=lambda each: each.path):
        by_store[each.store].append(each)
    folders: defaultdict[tuple[str, str], list[Locator]] = defaultdict(list)
    for store, alike in by_store.items():
        common = posixpath.commonpath([posixpath.dirname(each.path) for each in alike])
        for each in alike:
            folder, slash, _ = each.path.removeprefix(f"{common}/").partition("/")
            folders[store, folder if slash else ""].append(each)
    largest = sorted(folders.values(), key=len, reverse=True)[:_FOLDERS]
    return [each for each in largest if len(each) >= _FOLDER_OBJECTS]
