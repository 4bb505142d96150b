"""Lets the deletes that are pending follow a rule that has been edited."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.hosts.model import sql, statements
from reconciler.hosts.model.identities import pair
from reconciler.hosts.model.rules import Field, FilesRule, RowsRule, Rule, fields, fields_of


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
        lambda new, old: statements.rule_id(new) == statements.rule_id(old),
        lambda new, old: _subject(new) == _subject(old) and _reads(new) == _reads(old),
        lambda new, old: _subject(new) == _subject(old) and bool(_columns(new) & _columns(old)),
        lambda new, old: _subject(new) == _subject(old) and isinstance(new, RowsRule),
    )
    return [Edit(statements.rule_id(old), statements.rule_id(new), _rendered(new, old)) for new, old in pairs.items()]


def _subject(rule: Rule) -> tuple[str, str | None]:
    return rule.table.identity, rule.target.identity if isinstance(rule, RowsRule) else None


def _reads(rule: Rule) -> tuple[str, set[str]]:
    return rule.table.identity, {statements.field_id(rule.table, field) for field in fields_of(rule)}


def _columns(rule: Rule) -> set[str]:
    return {rule.table.lasting(field).column for field in fields_of(rule)}


def _rendered(new: Rule, old: Rule) -> str:
    """What the new rule gives for an item `c` of the old one. It has a NULL if the item lacks one of the fields."""
    # An item from before schema 8, and a remembered row, has only what was rendered.
    recoverable: dict[Field, str] = {}
    templates = [old.at] if isinstance(old, FilesRule) else [template for _, template in statements.where(old)]
    for number, template in enumerate(templates, 1):
        if len(found := fields(template)) == 1:
            recoverable[old.table.lasting(found[0])] = sql.between(
                f"c.rendered[{number}]", *statements.around(template)
            )

    def text(field: Field) -> str:
        lasting = new.table.lasting(field)
        fallback = recoverable.get(lasting) or recoverable.get(lasting._replace(basename=False), "NULL")
        return sql.filtered(field, f"coalesce(c.fields ->> '{statements.field_id(new.table, field)}', {fallback})")

    return sql.array(statements.values_from(new, text))
