"""What the report of `sweep` says of vectors."""

import sys
from collections.abc import Iterator
from typing import Any

from reconciler.sweep.vectors import SparedVectors, VectorCensus

_SPARED = {
    SparedVectors.SPELLING: "that differ from a live row's only in their spelling",
    SparedVectors.UNCOMMITTED: "while a transaction that may add their rows stays open",
    SparedVectors.PENDING: "that a pending delete of another rule still names",
    SparedVectors.UNKNOWN: "in collections that no row names, under a template without fixed text",
    SparedVectors.UNREACHABLE: "with a name or a value that no rule can render, which you must remove by hand",
}


def count(census: VectorCensus, as_list: bool) -> tuple[dict[str, int], dict[str, list[dict[str, Any]]]]:
    """Returns the report's counts and their details. With `as_list` it prints the orphans too."""
    by_rule = []
    for rule in census.rules.values():
        entries = records = 0
        for orphan in census.orphans(rule):
            entries, records = entries + 1, records + orphan.records
            if as_list:
                sys.stdout.buffer.write(orphan.line())
        if entries:
            by_rule.append((rule, entries * rule.drop, records))
    spared = census.spared()
    counts = {
        "vector_rules": len(census.rules),
        "ownerless_collections": sum(collections for _, collections, _ in by_rule),
        "ownerless_records": sum(records for rule, _, records in by_rule if not rule.drop),
        "spared_vectors": spared.total(),
    }
    return counts, {
        "ownerless_vectors": [
            {"rule": rule.place, "store": rule.store, "collections": collections, "records": records}
            for rule, collections, records in by_rule
        ],
        "rules_without_vectors": [{"rule": rule, "rows": rows} for rule, rows in census.blind_rules().items()],
        "spared_vectors": [{"reason": why, "entries": entries} for why, entries in spared.items()],
    }


def describe(report: dict[str, Any]) -> Iterator[str]:
    details = report["details"]
    for name in ("records", "collections"):
        yield f"{name.title()} without an owner: {report[f'ownerless_{name}']:,}"
        for each in details["ownerless_vectors"]:
            if bool(each["collections"]) == (name == "collections"):
                yield f"  {each[name]:,} under {each['rule']}, {each['store']}"
    for each in details["rules_without_vectors"]:
        yield f"{each['rule']} finds the vectors of none of its {each['rows']:,} rows: check its templates and store."
    if report["spared_vectors"]:
        yield f"Entries of vectors that may be in use, and are spared: {report['spared_vectors']:,}"
        yield from (f"  {each['entries']:,} {_SPARED[each['reason']]}" for each in details["spared_vectors"])
