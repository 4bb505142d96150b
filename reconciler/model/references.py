"""Finds references that a rule has missed, and that would be left dangling when it deletes something."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from reconciler.model.mistakes import quoted
from reconciler.model.relations import Relation
from reconciler.model.rules import Column, Field, FilesRule, Model, RowsRule, Rule, fields
from reconciler.model.sampling import Sampler
from reconciler.model.values import leaves, named_after

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
# A shorter key, or one of digits alone, turns up in text by chance.
_TOKEN = re.compile(r"[\w-]{8,200}")
_PATH = re.compile(r"""[^\s"'<>()\[\]{},?#\\]+""")
_MAX_KEY_CHARACTERS = 200
_MAX_PATH_CHARACTERS = 2048
_MAX_FOLDERS = 16
_KEYS_PER_COLUMN = 5000


class Caution(NamedTuple):
    """A warning about a rule. It names tables and columns, and never a value."""

    rule: str
    kind: str
    # As `table.column`.
    column: str | None
    detail: str


class References:
    def __init__(self, model: Model, sampler: Sampler, object_names: dict[FilesRule, set[str]]) -> None:
        """`object_names` has the locators of each rule's sampled rows, and their paths inside their stores."""
        self._model = model
        self._sampler = sampler
        self._object_names = object_names
        self._relations = {each.sql: each for each in sampler.tables.usable}
        self._deleters: defaultdict[Relation, list[RowsRule]] = defaultdict(list)
        for rule in model.rules:
            if isinstance(rule, RowsRule):
                self._deleters[self._relations[rule.target.sql]].append(rule)

    async def missed(self) -> list[Caution]:
        found = list(self._from_catalog())
        for relation in self._relations.values():
            for column in relation.columns.values():
                if column.kind in ("text", "json", "uuid", "array"):
                    found += [each async for each in self._from_sample(relation, column.name)]
        # A foreign key is also found by its name and by its values, and says the most.
        first: dict[tuple[str, str | None], Caution] = {}
        for each in found:
            first.setdefault((each.rule, each.column), each)
        return list(first.values())

    def _from_catalog(self) -> Iterator[Caution]:
        for key in self._sampler.foreign_keys:
            source, target = self._relations.get(key.source), self._relations.get(key.target)
            if not source or not target or target not in self._deleters:
                continue
            if key.target_columns == [target.key]:
                yield from self._about_keys(target, source, key.columns[0], "foreign_key")
                continue
            for rule in self._deleters[target]:
                if not all(self._accounts_for(rule, source, column) for column in key.columns):
                    label = f"{source.label}.{key.columns[0]}"
                    detail = (
                        f"{quoted(label)} is in a foreign key to rows of {quoted(target.label)} that this rule "
                        "deletes. `unless` cannot keep them, because it compares only a primary key of one column."
                    )
                    yield Caution(rule.place, "foreign_key", label, detail)

        with_foreign_key = {(key.source, column) for key in self._sampler.foreign_keys for column in key.columns}
        for target in filter(_has_integer_key, self._deleters):
            for source in self._relations.values():
                for column in source.columns:
                    if named_after(column, target) and (source.sql, column) not in with_foreign_key:
                        yield from self._about_keys(target, source, column, "column_name")

    async def _from_sample(self, relation: Relation, column: str) -> AsyncIterator[Caution]:
        # What a row says about itself goes when the row goes.
        own = [Field(relation.key)] if relation.key else []
        own += [field for rule in self._files_rules(relation) for field in fields(rule.at)]
        rows = await self._sampler.rows(relation, [Field(column)], also=own) or []

        held, mentioned, json_keys, paths = set[str](), set[str](), set[str](), set[str]()
        for text, *own_values in rows:
            found = list(leaves(text))
            keys = {key for path, _ in found for key in path if key}
            row_key = set(own_values[:1] if relation in self._deleters and relation.key else ())
            json_keys |= keys
            if len(text) <= _MAX_KEY_CHARACTERS and not text.isdigit():
                held |= {text} - row_key
            if len(mentioned) < _KEYS_PER_COLUMN:
                mentioned |= _tokens("\n".join([*keys, *(leaf for _, leaf in found)])) - row_key
            own_names = {each.rpartition("/")[2] for each in own_values[bool(relation.key) :] if each}
            paths |= {path for _, leaf in found for path in _paths(leaf) if path.rpartition("/")[2] not in own_names}

        one_value = relation.columns[column].kind in ("text", "uuid")
        for target in self._deleters:
            if _has_integer_key(target):
                if any(named_after(key, target) for key in json_keys):
                    for each in self._about_keys(target, relation, column, "json_key"):
                        yield each
            elif target.key and any(self._about_keys(target, relation, column, "mentions_key")):
                existing = await self._sampler.existing_keys(target, held | mentioned)
                for deleter in self._deleters[target]:
                    matched = await self._sampler.existing_keys(target, existing, deleter.where)
                    whole = {key for key in matched if one_value and (key in held or key.upper() in held)}
                    for kind in ["mentions_key"] * bool(matched - whole) + ["holds_key"] * bool(whole):
                        for each in self._about_keys(target, relation, column, kind):
                            if each.rule == deleter.place:
                                yield each
        for rule, names in self._object_names.items():
            if paths & names and not self._goes_with(rule, relation):
                label = f"{relation.label}.{column}"
                detail = (
                    f"{quoted(label)} names some of the same objects, but no rule reads them there, so it does not "
                    "keep them. Give it a `files` rule if they must stay while it names them."
                )
                yield Caution(rule.place, "same_objects", label, detail)

    def _about_keys(self, target: Relation, source: Relation, column: str, kind: str) -> Iterator[Caution]:
        """For each rule that deletes rows of `target` and pays no heed to this column."""
        if source is target and column == target.key:
            return
        mention = kind in ("mentions_key", "json_key") or source.columns[column].kind in ("json", "array")
        finding = {
            "foreign_key": "is a foreign key to",
            "column_name": "is named like a reference to",
            "json_key": "has a JSON key that is named like a reference to",
            "holds_key": "holds keys of",
            "mentions_key": "mentions keys of",
        }[kind]
        label = f"{source.label}.{column}"
        for rule in self._deleters[target]:
            guards = rule.unless_mentioned if mention else rule.unless + rule.unless_mentioned
            if Column(source.table, column) not in guards and not self._accounts_for(rule, source, column):
                detail = (
                    f"{quoted(label)} {finding} {quoted(target.label)}, whose rows this rule deletes. "
                    f"Add it to `{'unless_mentioned' if mention else 'unless'}` if it should keep them."
                )
                yield Caution(rule.place, kind, label, detail)

    def _accounts_for(self, rule: RowsRule, source: Relation, column: str) -> bool:
        """Whether the column is the rule's own link, or belongs to rows that the deleted row owns in its turn."""
        if rule.table.sql == source.sql:
            linking = {field for _, template in rule.where for field in fields(template)}
            # With a second field, another row that holds the same key need not render the same values.
            if [field.column for field in linking] == [column]:
                return True
        return any(
            other.table == rule.target and column in (field.column for field, _ in other.where)
            for other in self._deleters.get(source, ())
        )

    def _goes_with(self, rule: Rule, relation: Relation) -> bool:
        """Whether the relation's rows are deleted with the rule's, as chunks that cite their source file are."""
        return any(
            other.table == rule.table and not other.unless and not other.unless_mentioned
            for other in self._deleters.get(relation, ())
        )

    def _files_rules(self, relation: Relation) -> list[FilesRule]:
        return [rule for rule in self._model.rules if isinstance(rule, FilesRule) and rule.table.sql == relation.sql]


def _has_integer_key(relation: Relation) -> bool:
    return relation.key is not None and relation.columns[relation.key].kind == "integer"


def _tokens(text: str) -> set[str]:
    uuids = {each.lower() for each in _UUID.findall(text)}
    # Ordinary words are left out, or they would crowd out the keys.
    return uuids | {token for token in _TOKEN.findall(text) if not token.isdigit() and not _is_word(token)}


def _is_word(token: str) -> bool:
    return token.isalpha() and token[1:].islower() and len(token) < 20


def _paths(text: str) -> set[str]:
    """Whatever in the text could be a locator, and each ending of it, since a URL puts its own folders in front."""
    found = {text, *(token for token in _PATH.findall(text) if "/" in token)}
    found = {spelling for path in found if len(path) <= _MAX_PATH_CHARACTERS for spelling in (path, unquote(path))}
    splits = (path.rsplit("/", _MAX_FOLDERS) for path in found)
    return {"/".join(segments[start:]) for segments in splits for start in range(len(segments))}
