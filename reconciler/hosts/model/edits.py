"""Lets the deletes that are pending follow a rule that has been edited."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.hosts.model import sql
from reconciler.hosts.model.identities import pair
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.tables import Field, fields


class Edit(NamedTuple):
    """A row of knowledge_lifecycle.model_edits."""

    rule: str
    successor: str
    rendered: str


def edits(earlier: Sequence[Rule], rules: Sequence[Rule]) -> list[Edit]:
    """A rule that has only gained or lost a type succeeds itself, since its values may be written otherwise now."""
    pairs = pair(
        rules,
        list(earlier),
        lambda new, old: new.id == old.id,
        lambda new, old: _subject(new) == _subject(old) and _reads(new) == _reads(old),
        lambda new, old: _subject(new) == _subject(old) and bool(_columns(new) & _columns(old)),
        # Any two locators have the same subject, so those of other columns are no edit.
        lambda new, old: _subject(new) == _subject(old) and new.claim is not None,
    )
    return [Edit(old.id, new.id, _rendered(new, old)) for new, old in pairs.items()]


def _subject(rule: Rule) -> tuple[str, str, str]:
    return rule.kind, rule.table.identity, rule.affected.identity


def _reads(rule: Rule) -> tuple[str, set[str]]:
    return rule.table.identity, {sql.field_id(rule.table, field) for field in rule.reads}


def _columns(rule: Rule) -> set[str]:
    return {rule.table.lasting(field).column for field in rule.reads}


def _rendered(new: Rule, old: Rule) -> str:
    """What the new rule gives for an item `c` of the old one. It has a NULL if the item lacks one of the fields."""
    # An item from before schema 8, and a remembered row, has only what was rendered.
    recoverable: dict[Field, str] = {}
    for number, template in enumerate(old.templates, 1):
        if len(found := fields(template)) == 1:
            recoverable[old.table.lasting(found[0])] = sql.between(f"c.rendered[{number}]", *sql.around(template))

    def text(field: Field) -> str:
        lasting = new.table.lasting(field)
        fallback = recoverable.get(lasting) or recoverable.get(lasting._replace(basename=False), "NULL")
        return sql.filtered(field, f"coalesce(c.fields ->> '{sql.field_id(new.table, field)}', {fallback})")

    return sql.array(new.values(text))
