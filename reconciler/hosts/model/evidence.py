"""Warnings about a model, and how those that block it are put to its author."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reconciler.hosts.model.mistakes import quoted, rule_lines


class Caution(NamedTuple):
    """A warning about a rule. It names tables and columns, and never a sampled value."""

    rule: str
    kind: str
    # As `table.column`.
    column: str | None
    detail: str
    # The rest is set for evidence: the entry of `ignore` that answers it, what would be lost, and the other answer.
    ignore: str | None = None
    at_stake: str = ""
    answer: str = ""
    lines: Sequence[str] = ()

    @classmethod
    def of(cls, finding: Mapping[str, Any]) -> "Caution":
        """From a finding of sql/model/review/findings.sql, or from what as_finding() gave."""
        if "caution" in finding:
            return cls(**finding["caution"])
        known = cls(finding["place"], finding["kind"], finding["label"], "", finding["entry"])
        return (_about_objects if known.kind == "same_objects" else _about_rows)(known, finding)

    def as_finding(self, holds: list[str]) -> dict[str, Any]:
        entry = self.ignore or self.kind
        return {"place": self.rule, "kind": self.kind, "entry": entry, "holds": holds, "caution": self._asdict()}

    def as_data(self) -> dict[str, Any]:
        return self._asdict() if self.ignore else dict(zip(self._fields[:4], self, strict=False))


def _about_objects(known: Caution, finding: Mapping[str, Any]) -> Caution:
    column, owner = quoted(finding["label"]), quoted(finding["owner"])
    table = finding["label"].removesuffix(f".{finding['attribute']}")
    known = known._replace(
        detail=f"{column} names objects of {owner}, but no rule reads it, so it does not keep them.",
        at_stake=f"When a row of {owner} is deleted, its object is removed although {quoted(table)} still names it.",
    )
    if not (how := finding["how"]):
        answer = (
            f"If a JSON key holds the whole name, give {quoted(table)} a `files` rule for that key, with `*` for each "
            "list on the way, as in {body.*.image}. If the objects must stay, take this rule out."
        )
        return known._replace(answer=answer)
    before, after = finding["around"] if how == "field" else ("", "")
    name = finding["attribute"] + ".*" * bool(finding.get("is_list"))
    store = how.removeprefix("path in ") if how not in ("key", "locator", "field") else finding["store"]
    if finding.get("ending"):
        under = "{" + finding["attribute"] + "}/"
        return known._replace(
            answer="To keep the folder or the file that it names, add this rule:",
            lines=rule_lines(table, "files", under=under, store=store, owns=False, optional=True),
        )
    return known._replace(
        answer="To keep each object until neither table names it, add this rule:",
        lines=rule_lines(table, "files", at=before + "{" + name + "}" + after, store=store),
    )


def _about_rows(known: Caution, finding: Mapping[str, Any]) -> Caution:
    column, target = quoted(finding["label"]), quoted(finding["target"])
    table, how = quoted(finding["label"].removesuffix(f".{finding['attribute']}")), finding["how"] or ""
    if known.kind == "foreign_key":
        fate = "deletes" if "cascades" in how else "changes"
        known = known._replace(
            detail=f"{column} is a foreign key to {target}, and no rule speaks of it.",
            at_stake=f"When a row of {target} is removed, PostgreSQL {fate} the rows of {table} that refer to it.",
        )
        if "link" not in how:
            return known._replace(
                answer="`unless` heeds only a column that holds the primary key of the rule's own target, or its "
                "column under `by`. If they must stay, change the foreign key or the rule."
            )
    else:
        verb = "holds" if known.kind == "holds_key" else "mentions"
        known = known._replace(
            detail=f"{column} {verb} keys of {target}, whose rows this rule deletes.",
            at_stake=f"A row of {target} is removed, with all that it owns, although {table} still refers to it.",
        )
    if how == "primary":
        return known._replace(
            answer="That is the primary key, and this rule looks for its column under `by`. If the rows must stay, "
            "change the rule."
        )
    guard = "unless_mentioned" if known.kind == "mentions_key" else "unless"
    return known._replace(
        answer=f"To keep a row while that column refers to it, give the rule this `{guard}`:",
        lines=[f"{guard} = {_list([*finding[guard], finding['label']])}"],
    )


def explain(evidence: Iterable[Caution], ignored: Sequence[str] = ()) -> Iterator[str]:
    """Lines for a terminal. `ignored` are the entries that the model has already."""
    pieces: dict[str, list[Caution]] = {}
    for each in evidence:
        if each.ignore:
            pieces.setdefault(each.ignore, []).append(each)
        else:
            yield f"{each.rule}: {each.detail}"
    for number, (entry, cautions) in enumerate(pieces.items(), 1):
        yield ""
        yield f"{number}. {cautions[0].detail}"
        yield f"   At stake: {cautions[0].at_stake}"
        answers: dict[tuple[str, ...], list[str]] = {}
        for each in cautions:
            answers.setdefault((each.answer, *each.lines), []).append(each.rule)
        for (answer, *lines), rules in answers.items():
            yield f"   Rule: {', '.join(dict.fromkeys(rules))}"
            yield f"   {answer}"
            yield from (f"       {line}" for line in lines)
        yield "   If that is as it should be, put this entry in the list at the top of the model:"
        yield f"       ignore = {_list([entry])}"
    if len(pieces) + len(ignored) > 1 and pieces:
        yield ""
        yield "A model has one list `ignore`. To accept all of this as it is, that list would be:"
        yield from ("ignore = [", *(f"  {quoted(entry)}," for entry in (*ignored, *pieces)), "]")


def _list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(quoted, texts))}]"
