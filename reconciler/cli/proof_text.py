"""A proof in words, for a reader who does not know the product."""

import textwrap
from collections.abc import Iterator
from typing import Any

from reconciler.hosts.protocol import Terms
from reconciler.text import moment, printable

_ROWS = {"knowledge_base": "Knowledge bases", "document": "Documents", "row": "Rows"}
_OBJECTS = {
    "deleted": "deleted",
    "missing": "found to be absent",
    "keep": "left because the model lists them under keep",
    "shared": "kept for another row",
    "version_kept": "deleted, with earlier versions kept",
    "abandoned": "abandoned",
}
_CAUSES = {
    "knowledge_base": ", as part of a knowledge base",
    "chain": ", in the cleanup of another row",
    "truncate": ", with TRUNCATE",
}


def limits(proof: dict[str, Any], terms: Terms) -> list[str]:
    """What a proof does not cover."""
    sentences = [
        "Backups, snapshots, replicas and archived logs of the database or the stores, and data that a disk still holds"
        " until it is overwritten.",
        "Copies made elsewhere, such as downloads, caches and text quoted in chats.",
        terms.not_covered,
        "Anything put back into a store afterwards. This is the record of the cleanup, and the stores were not read"
        f" again for it{', except as it says of vectors' if 'vector_stores' in proof else ''}.",
        f"Deletes that finished before proofs began in this database, on {moment(proof['recorded_since'])}.",
    ]
    if "vector_stores" in proof:
        sentences.append("The files of a store of vectors, which keep deleted text for a while.")
    if proof["expired_until"]:
        sentences.append(f"Erasures up to {moment(proof['expired_until'])}, whose proofs have expired.")
    return sentences + [gap["detail"] for gap in proof.get("accepted_gaps", ())]


def lines(proof: dict[str, Any], terms: Terms) -> Iterator[str]:
    subject = f"{proof['kind'].replace('_', ' ')} {proof['id']}"
    yield printable(f"Record of erasure for {subject}" + (f" of the table {proof['table']}" if proof["table"] else ""))
    issued = moment(proof["issued_at"])
    yield printable(f"Issued on {issued} from the database {proof['database']} to the login {proof['issued_to']}")
    yield ""
    if proof["erased"]:
        yield f"Result: ERASED. The erasure finished on {moment(proof['finished_at'])}."
    else:
        yield from _section("Result: NOT SHOWN TO BE ERASED.", list(proof["reasons"].values()))

    who = terms.actor
    requests = [_request(each, who) + _CAUSES.get(each["cause"], "") for each in proof["requests"]]
    if earlier := proof["request_count"] - len(requests):
        requests.append(f"{earlier:,} earlier ones, the first on {moment(proof['first_request_at'])}")
    unfinished = [
        f"{_request(each, who)}, is {each['status']}" + (f" ({each['reason']})" if each["reason"] else "")
        for each in proof["unfinished"]
    ]
    removed = [f"{name}: {count:,}" for kind, name in _ROWS.items() if (count := proof["erased_rows"].get(kind))]
    if removed or proof["dependent_rows"]:
        removed.append(f"{terms.dependents}: {proof['dependent_rows']:,}")
    objects = [f"{count:,} {text}" for outcome, text in _OBJECTS.items() if (count := proof["outcomes"].get(outcome))]
    for title, entries in (
        ("Requests:", requests),
        ("Unfinished requests (the oldest 20 at most):", unfinished),
        ("Removed from the database:", removed),
        ("Stored objects:", objects or (["None are recorded."] if removed else [])),
        ("Vectors:", [_vectors(each) for each in proof.get("vector_stores", ()) if proof["erased"]]),
        ("Documents whose object is kept (20 at most):", proof["documents_with_kept_objects"]),
        ("This record does not cover:", proof["not_covered"]),
    ):
        if entries:
            yield ""
            yield from _section(title, entries)


def _vectors(store: dict[str, Any]) -> str:
    again = " It was asked again for this record." if store["looked"] else ""
    return f"What the cleanup was to remove from the store {store['name']} can no longer be retrieved.{again}"


def _request(request: dict[str, Any], who: str) -> str:
    actor = f"{who} {request['actor']}" if request["actor"] else "someone who is not recorded"
    return f"{moment(request['requested_at'])} by {actor}, event {request['event']}"


def _section(title: str, entries: list[str]) -> Iterator[str]:
    yield title
    for entry in entries:
        yield textwrap.fill(
            printable(entry), 120, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
        )
