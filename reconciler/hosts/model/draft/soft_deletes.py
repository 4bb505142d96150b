"""Guesses from its columns how a table marks a row as deleted."""

from reconciler.hosts.model.draft.samples import Sample
from reconciler.hosts.model.values import words

_MARKS = ("deleted", "discarded", "removed", "trashed")
# The only values that are ever printed, so that none is taken from a row.
_STATES = [spelling for mark in _MARKS for spelling in (mark, mark.upper(), mark.title())]


def guess_soft_delete(sample: Sample) -> dict[str, object] | None:
    for field, values in sample.values.items():
        last = words(field.column)[-1:]
        if not field.keys and last in (["stage"], ["state"], ["status"]):
            seen = {value for value, _ in values}
            if state := next((each for each in _STATES if each in seen), None):
                return {field.column: state}
            if field.column == "lifecycle_stage":
                return {field.column: "deleted"}
    for column in sample.relation.columns.values():
        parts = set(words(column.name))
        if parts.intersection(_MARKS) and not parts - {*_MARKS, "is", "soft", "at", "on", "time", "date"}:
            if column.type == "bool":
                return {column.name: True}
            if column.depends_on_session:
                return {column.name: {"null": False}}
    return None
