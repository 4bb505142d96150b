"""What a `files` rule would do for some deleted rows. The stores judge each locator, as they do for the daemon."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from reconciler.engine.covers import covered
from reconciler.engine.doubt import Doubt
from reconciler.hosts.model import sql
from reconciler.hosts.model.explain.nodes import Node, Row
from reconciler.hosts.model.explain.scene import Scene
from reconciler.reasons import Reason
from reconciler.stores.calls import Outage, always
from reconciler.stores.endings import forms
from reconciler.stores.locators import Declared, Locator
from reconciler.stores.store import Guessed, Misspelled, Store

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.files import FilesRule

_PAGE = 1000
# Every spelling of a name has the same words. So these find candidates, with $3 as the words that are looked for.
_ESCAPE = "%(?:25)*[0-9a-f]{2}"
_PLAIN = f"regexp_replace(lower(v.text), '{_ESCAPE}', ' ', 'g')"
_HAS_A_WORD = f"""'' = ANY ($3::text[])
    OR EXISTS (SELECT FROM regexp_split_to_table({_PLAIN}, '[^a-z0-9]+') word
        WHERE (word IN (SELECT unnest($3))) IS TRUE)"""
_ENDS_IN_A_WORD = f"""v.text ~ '[?]|[.][.]'
    OR (substring({_PLAIN} FROM '([a-z0-9]+)[^a-z0-9]*$') IN (SELECT unnest($3::text[]))) IS NOT FALSE"""


async def explain(
    rule: "FilesRule", every: Sequence["FilesRule"], scene: Scene, rows: Sequence[Row]
) -> dict[Row, list[Node]]:
    locators = rule.values(lambda field: sql.plain_text_of(rule.table.columns, field, "t."))
    items = [(row, text) for row, (text,) in await scene.reader.read(rows, locators, rule.at) if text]
    nodes: defaultdict[Row, list[Node]] = defaultdict(list)
    by_store: defaultdict[str, list[tuple[Node, Locator]]] = defaultdict(list)
    for row, text in items[: scene.take(len(items))]:
        nodes[row].append(node := Node("folder" if rule.ending else "object", text, "removed"))
        placed = scene.stores.parser.parse(Declared(text, rule.store or "", bool(rule.ending)))
        if any(text == entry or (entry.endswith("/") and text.startswith(entry)) for entry in rule.keep):
            node.stay("keep", f"{rule.place} lists it under `keep`")
        elif isinstance(placed, Locator):
            by_store[placed.store].append((node, placed))
        else:
            _cannot_go(node, placed or Reason.LOCATOR_MALFORMED)
    for name, placed_nodes in by_store.items():
        judge = _Judge(every, scene, scene.stores[name])
        try:
            await (judge.folders if rule.ending else judge.objects)(placed_nodes)
        except Outage as outage:
            scene.reader.complete = False
            for node, _ in placed_nodes:
                _cannot_go(node, outage.reason)
    return nodes


def _cannot_go(node: Node, reason: Reason) -> None:
    node.stay(reason.value, f"it cannot be removed with these settings ({reason})")


class _Judge:
    def __init__(self, rules: Sequence["FilesRule"], scene: Scene, store: Store) -> None:
        self._rules = rules
        self._scene = scene
        self._store = store
        self._doubt = Doubt(scene.stores)

    async def objects(self, nodes: Sequence[tuple[Node, Locator]]) -> None:
        identified = await self._store.objects.identify({locator for _, locator in nodes}, always)
        named = {each: it.found if isinstance(it, Guessed) else it for each, it in identified.items()}
        ages = await self._store.objects.ages({it for it in named.values() if isinstance(it, Locator)}, always)
        present = []
        for node, locator in nodes:
            found = named[locator]
            state = ages.get(found) if isinstance(found, Locator) else found
            if isinstance(state, Reason):
                _cannot_go(node, state)
            elif not isinstance(found, Locator) or state is None or isinstance(state, Misspelled):
                node.fate = "absent"
            else:
                node.identity = found.at(found.path)
                present.append((node, found))
        await self._spare(present)

    async def folders(self, nodes: Sequence[tuple[Node, Locator]]) -> None:
        await self._spare(nodes)
        listed = [pair for node, prefix in nodes if node.fate == "removed" for pair in await self._list(node, prefix)]
        await self._spare(listed)
        for node, _ in nodes:
            if node.fate == "removed" and not node.children and self._scene.room:
                node.fate = "absent"
            elif node.fate == "removed" and any(each.fate == "stays" for each in node.children):
                node.fate, node.reason, node.detail = "stays", "not_empty", "some of what it holds stays"

    async def _list(self, node: Node, prefix: Locator) -> list[tuple[Node, Locator]]:
        readings = (prefix._replace(path=path, others=(), refusal=None) for path in prefix.readings)
        if isinstance(present := await self._store.filled_among(readings, always), Reason):
            self._scene.reader.complete = False
            _cannot_go(node, present)
            return []
        if len(present) > 1 or (prefix.refusal and not present):
            _cannot_go(node, Reason.LOCATOR_AMBIGUOUS if present else prefix.refusal or Reason.OTHER)
            return []
        listed, cursor = [], None
        while present:
            page = await self._store.folders.page(present[0], cursor, _PAGE, always)
            self._scene.reader.complete &= not page.obstacle
            entries = [entry for entry in page.entries if not entry.path.endswith("/")]
            for entry in entries[: (taken := self._scene.take(len(entries)))]:
                node.children.append(child := Node("object", entry.path, "removed", prefix.at(entry.path)))
                if isinstance(entry.age, Reason):
                    _cannot_go(child, entry.age)
                else:
                    listed.append((child, prefix.at(entry.path)))
            if (cursor := page.cursor) is None or taken < len(entries):
                break
        return listed

    async def _spare(self, nodes: Sequence[tuple[Node, Locator]]) -> None:
        """Lets those stay that a `keep` list or a live row names or covers."""
        left, why = {found for _, found in nodes}, {}
        for rule in self._rules:
            endings = ("/", rule.ending or "/")
            entries = [Declared(entry, rule.store or "", entry.endswith(endings)) for entry in rule.keep]
            for found in await self._kept_by(entries, left):
                why[found] = "keep", f"{rule.place} lists it under `keep`"
            left -= why.keys()
        for rule in self._rules:
            if not (words := self._words(rule, left)):
                continue
            condition = _ENDS_IN_A_WORD if rule.ending else _HAS_A_WORD
            async for page in self._scene.reader.scan(rule.table, rule.at, condition, words, self._scene.gone):
                live = {Declared(text, rule.store or "", bool(rule.ending)) for _, text in page}
                for found in await self._kept_by(live, left):
                    why[found] = "shared", f"a live row of {rule.table.label} shares it, by {rule.place}"
                left -= why.keys()
        for node, found in nodes:
            if found in why:
                node.stay(*why[found])

    async def _kept_by(self, live: Collection[Declared], objects: set[Locator]) -> set[Locator]:
        prefixes = {each for each in live if each.is_prefix}
        endings = "".join({"/", *(each.text[-1] for each in prefixes)})
        kept = set(await covered(self._store, self._doubt, objects, prefixes, endings, always))
        locators, single = set(live) - prefixes, {found for found in objects if not found.is_prefix}
        if locators and single:
            spellings = {form for locator in locators for form in forms(locator)}
            kept |= await self._store.objects.named_by(single, spellings, always)
            kept |= (await self._doubt.keeps(single - kept, locators, always)).keys()
        return kept

    def _words(self, rule: "FilesRule", objects: Collection[Locator]) -> list[str]:
        """A prefix can end in any word of an object's whole path, and another locator has the longest of its name."""
        if rule.ending and objects:
            paths: Iterable[str] = (*self._store.address.bases, *(found.path for found in objects))
            return list({word for path in paths for word in _words_of(path)}) or [""]
        names = (_words_of(found.path.rpartition("/")[2]) for found in objects if not found.is_prefix)
        return list({max(words[:-1] or words, key=len, default="") for words in names})


def _words_of(text: str) -> list[str]:
    ascii_only = re.sub("[^ -~]", " ", text).lower()
    return re.findall("[a-z0-9]+", re.sub(_ESCAPE, " ", ascii_only))
