"""Warnings of references that are no evidence: guesses from a name, and foreign keys that lose nothing unknown."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from reconciler.hosts.model.evidence import Caution
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.relations import ForeignKey, Relation
from reconciler.hosts.model.rules import Model, RowsRule
from reconciler.hosts.model.sampling import Sampler
from reconciler.hosts.model.tables import Column, Field
from reconciler.hosts.model.values import leaves, named_after

_FINDINGS = {
    "foreign_key": "is a foreign key to",
    "column_name": "is named like a reference to",
    "json_key": "has a JSON key that is named like a reference to",
}


class References:
    def __init__(self, model: Model, sampler: Sampler) -> None:
        self._ignored = model.ignore
        self._sampler = sampler
        self._relations = {each.sql: each for each in sampler.tables.usable}
        self._deleters: defaultdict[Relation, list[RowsRule]] = defaultdict(list)
        for rule in model.of(RowsRule):
            self._deleters[self._relations[rule.target.sql]].append(rule)
        # Any number is the key of some row, so only a name can point to these.
        self._numbered = [each for each in self._deleters if each.key and each.columns[each.key].kind == "integer"]

    async def suspected(self) -> list[Caution]:
        return [
            *self._from_foreign_keys(),
            *self._from_column_names(),
            *[each async for each in self._from_json_keys()],
        ]

    def _from_foreign_keys(self) -> Iterator[Caution]:
        for key in self._sampler.foreign_keys:
            source, target = self._relations.get(key.source), self._relations.get(key.target)
            if source and target and target in self._deleters:
                yield from self._about_key(target, source, key)

    def _about_key(self, target: Relation, source: Relation, key: ForeignKey) -> Iterator[Caution]:
        """It is answered if a rule of the target deletes the rows that refer to it, since those go first."""
        for rule in self._deleters[target]:
            if not any(self._accounts_for(rule, source, column) for column in key.columns):
                advice = (
                    "`unless` cannot keep them, because it compares only the primary key, or the column under `by`."
                )
                by_key = key.target_columns == [rule.key]
                yield from self._about(
                    target, source, key.columns[0], "foreign_key", [rule], None if by_key else advice
                )

    def _from_column_names(self) -> Iterator[Caution]:
        with_foreign_key = {(key.source, column) for key in self._sampler.foreign_keys for column in key.columns}
        for target in self._numbered:
            for source in self._relations.values():
                for column in source.columns:
                    if named_after(column, target) and (source.sql, column) not in with_foreign_key:
                        yield from self._about(target, source, column, "column_name", self._deleters[target])

    async def _from_json_keys(self) -> AsyncIterator[Caution]:
        for source in self._relations.values() if self._numbered else ():
            for column in source.columns.values():
                if column.kind in ("text", "json"):
                    rows = await self._sampler.rows(source, [Field(column.name)]) or []
                    keys = {key for (text,) in rows for path, _ in leaves(text) for key in path if key}
                    for target in self._numbered:
                        if any(named_after(key, target) for key in keys):
                            for each in self._about(target, source, column.name, "json_key", self._deleters[target]):
                                yield each

    def _about(
        self,
        target: Relation,
        source: Relation,
        column: str,
        kind: str,
        rules: list[RowsRule],
        advice: str | None = None,
    ) -> Iterator[Caution]:
        """For each of these rules, which delete rows of `target`, that pays no heed to this column."""
        label = f"{source.label}.{column}"
        if (source is target and column == target.key) or f"{label} -> {target.label}" in self._ignored:
            return
        mention = kind == "json_key" or source.columns[column].kind in ("json", "array")
        advice = advice or f"Add it to `{'unless_mentioned' if mention else 'unless'}` if it should keep them."
        for rule in rules:
            guards = rule.unless_mentioned if mention else rule.unless + rule.unless_mentioned
            if rule.by and column == rule.by and source is target:
                continue
            if Column(source.table, column) not in guards and not self._accounts_for(rule, source, column):
                detail = f"{quoted(label)} {_FINDINGS[kind]} {quoted(target.label)}, whose rows this rule deletes."
                yield Caution(rule.place, kind, label, f"{detail} {advice}")

    def _accounts_for(self, rule: RowsRule, source: Relation, column: str) -> bool:
        """Whether the column is the rule's own link, or belongs to rows that the deleted row owns in its turn."""
        if (
            rule.table.sql == source.sql
            and {field.bare for field in rule.reads} == {rule.reads[0].bare}
            and rule.reads[0].column == column
        ):
            return True
        return any(
            other.table == rule.target and column in (field.column for field, _ in other.where)
            for other in self._deleters.get(source, ())
        )
