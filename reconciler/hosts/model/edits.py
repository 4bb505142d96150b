"""Lets the deletes that are pending follow a rule that has been edited."""

from collections.abc import Sequence
from typing import NamedTuple

from reconciler.hosts.model import conditions, sql
from reconciler.hosts.model.identities import pair
from reconciler.hosts.model.misspellings import without_positions
from reconciler.hosts.model.rules import Rule
from reconciler.hosts.model.tables import Field, fields


class Edit(NamedTuple):
    """A row of knowledge_lifecycle.model_edits."""

    rule: str
    successor: str
    rendered: str
    # Which rule deletes for the item `c`, unless that is sure to be the successor.
    deleter: str | None = None
    # Whether live rows keep under the successor just what they kept before.
    keeps_alike: bool = False


def edits(earlier: Sequence[Rule], rules: Sequence[Rule]) -> list[Edit]:
    """A rule that has only gained or lost a type succeeds itself, since its values may be written otherwise now."""
    pairs = pair(
        rules,
        list(earlier),
        lambda new, old: new.id == old.id,
        lambda new, old: new.base_id == old.base_id,
        lambda new, old: _subject(new) == _subject(old) and _reads(new) == _reads(old) and new.claim == old.claim,
        lambda new, old: _subject(new) == _subject(old) and _reads(new) == _reads(old),
        lambda new, old: _subject(new) == _subject(old) and bool(_columns(new) & _columns(old)),
        # Any two locators have the same subject, so those of other columns are no edit.
        lambda new, old: _subject(new) == _subject(old) and new.claim is not None,
    )
    # Rules that differed only in `when` may have been merged.
    alike = {rule.base_id: rule for rule in rules}
    successors = {old: alike[old.base_id] for old in earlier if old.base_id in alike}
    successors |= {old: new for new, old in pairs.items() if old not in successors or new.base_id == old.base_id}
    return [
        Edit(old.id, new.id, _rendered(new, old), _deleter(new, old, rules), new.base_id == old.base_id)
        for old, new in successors.items()
    ]


def _deleter(new: Rule, old: Rule, rules: Sequence[Rule]) -> str | None:
    """An item that lacks a field of a condition does not meet it."""

    def follows(rule: Rule) -> bool:
        return rule.owns and conditions.implies(old.table, old.when, rule.table, rule.when)

    def captured(field: Field) -> str:
        return f"(c.fields ->> '{sql.field_id(new.table, field)}')"

    if follows(new) or new.id == old.id:
        return None
    alike = (rule for rule in rules if rule.base_id == new.base_id)
    cases = (f"WHEN {'true' if follows(rule) else rule.applies_by(captured)} THEN '{rule.id}'" for rule in alike)
    return f"CASE {' '.join(cases)} END"


def _subject(rule: Rule) -> tuple[str, str, str]:
    return rule.kind, rule.table.identity, rule.affected.identity


def _reads(rule: Rule) -> tuple[str, set[str]]:
    return rule.table.identity, {sql.field_id(rule.table, without_positions(field)) for field in rule.reads}


def _columns(rule: Rule) -> set[str]:
    return {rule.table.lasting(field).column for field in rule.reads}


def _split(rule: Rule) -> tuple[str, list[object], str]:
    """A locator's template from its first field to its last, between the SQL for the fixed text around that."""
    (template,) = rule.templates
    first, *_, last = 2 * [place for place, part in enumerate(template) if isinstance(part, Field)]
    core = rule.table.lasting_template(template[first : last + 1])
    return sql.rendered(template[:first], ""), core, sql.rendered(template[last + 1 :], "")


def _rendered(new: Rule, old: Rule) -> str:
    """What the new rule gives for an item `c` of the old one. It has a NULL if the item lacks one of the fields."""
    if new.claim is None and len(fields(new.templates[0])) > 1:
        (before, core, after), (old_before, old_core, old_after) = _split(new), _split(old)
        # Several fields cannot be told apart in a locator, and need not be if only the text around them is new.
        if core == old_core:
            return sql.array(
                [sql.bounded(f"{before} || {sql.between('c.rendered[1]', old_before, old_after)} || {after}")]
            )
    # An item from before schema 8, and a remembered row, has only what was rendered.
    recoverable: dict[Field, str] = {}
    for number, template in enumerate(old.templates, 1):
        if len(found := fields(template)) == 1:
            recoverable[old.table.lasting(found[0])] = sql.between(f"c.rendered[{number}]", *sql.around(template))

    # A rule that named a position has recorded one of its list's items.
    recorded = {without_positions(old.table.lasting(each.bare)): sql.field_id(old.table, each) for each in old.reads}

    def text(field: Field) -> str:
        lasting = new.table.lasting(field)
        key = recorded.get(lasting.bare) or sql.field_id(new.table, field)
        texts = [sql.filtered(field, f"(c.fields ->> '{key}')")]
        for known, value in recoverable.items():
            # What has passed some of the filters must not pass them again.
            if known.bare == lasting.bare and lasting.filters[: len(known.filters)] == known.filters:
                texts.append(sql.filtered(field._replace(filters=field.filters[len(known.filters) :]), value))
        return f"coalesce({', '.join(texts)})"

    return sql.array(new.values(text))
