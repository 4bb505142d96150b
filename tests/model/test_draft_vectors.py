"""Drafts for stores of vectors that are shaped as real applications shape theirs, and for named stores of files."""

import hashlib
import json
import tomllib
import uuid
from typing import NamedTuple

import pytest

from reconciler.hosts.model.check import check
from reconciler.hosts.model.draft import draft, records
from reconciler.hosts.model.draft.text import as_toml
from reconciler.postgres.connection import connect
from reconciler.settings import Settings
from tests.model.test_draft import uncommented
from tests.model.test_draft_layouts import BYSTANDERS, table
from tests.support.bucket import Bucket
from tests.support.http_proxy import http_proxy

SIX = range(1, 7)


def key(kind, n):
    return str(uuid.UUID(hashlib.md5(f"{kind}{n}".encode()).hexdigest()))


def sql_key(kind, n="n"):
    return f"md5('{kind}' || {n})::uuid"


def described(table, rule):
    where = [f"{name}={value}" for name, value in sorted(rule.get("where", {}).items())]
    flags = ["id" in rule and f"id:{rule['id']}", *(name for name in ("drop", "optional") if name in rule)]
    return " ".join([f"{table}:", rule["collection"], *where, *filter(None, flags)])


def rules_of(text):
    tables = tomllib.loads(text).get("tables", {})
    return {described(name, rule) for name, each in tables.items() for rule in each.get("vectors", ())}


class Layout(NamedTuple):
    tables: str
    # Each record as its collection, its id and its fields.
    records: list
    rules: set
    suggestions: set = frozenset()


USERS = table('"user"', "id text PRIMARY KEY, name text", f"{sql_key('u')}, 'canary' || n", 2)
OPEN_WEBUI = (
    USERS
    + table("auth", "id text PRIMARY KEY", sql_key("u"), 2)
    + table("file", "id text PRIMARY KEY, user_id text", f"{sql_key('f')}, {sql_key('u', 'n % 2 + 1')}")
    + table("knowledge", "id text PRIMARY KEY, user_id text", f"{sql_key('k')}, {sql_key('u')}", 2)
    + table("memory", "id text PRIMARY KEY, user_id text", f"{sql_key('m')}, {sql_key('u', 'n % 2 + 1')}")
    + table(
        "knowledge_file",
        "id text PRIMARY KEY, knowledge_id text, file_id text, user_id text",
        f"{sql_key('l')}, {sql_key('k', 'n % 2 + 1')}, {sql_key('f')}, {sql_key('u', 'n % 2 + 1')}",
    )
)
WEBUI_RECORDS = [
    *(
        (
            kind,
            name,
            key(name, f"{n} {page}"),
            {"file_id": key("f", n), "created_by": key("u", n % 2 + 1), "page": page},
        )
        # The last two files are orphans.
        for n in range(1, 9)
        for kind, name in (("files", f"file-{key('f', n)}"), ("knowledge", key("k", n % 2 + 1)))
        for page in (1, 2, 3)
    ),
    *(("memories", f"user-memory-{key('u', n % 2 + 1)}", key("m", n), {"created_at": n}) for n in SIX),
    *(("knowledge", "knowledge-bases", key("k", n), {"knowledge_base_id": key("k", n)}) for n in (1, 2)),
]
DOCUMENTS = table("documents", "id uuid PRIMARY KEY, title text", f"{sql_key('d')}, 'canary' || n")
DIFY = (
    table("datasets", "id uuid PRIMARY KEY", sql_key("s"), 2)
    + table("documents", "id uuid PRIMARY KEY, dataset_id uuid", f"{sql_key('d')}, {sql_key('s', 'n % 2 + 1')}")
    + "CREATE TABLE document_segments AS SELECT dataset_id, id AS document_id FROM documents;"
)


def dify(name, below=""):
    def record(n):
        fields = {f"{below}document_id": key("d", n), f"{below}dataset_id": key("s", n % 2 + 1)}
        return name.format(key("s", n % 2 + 1).replace("-", "_")), key("node", n), fields

    rules = {f"datasets: {name.format('{id|replace:-:_}')} drop"}
    rules.add(f"documents: {name.format('{dataset_id|replace:-:_}')} {below}document_id={{id}}")
    return Layout(DIFY, list(map(record, SIX)), rules)


def langchain(below=""):
    fields = [{f"{below}source": key("d", n), f"{below}page": n, f"{below}title": f"canary{n}"} for n in SIX]
    found = [("langchain", key("c", n), each) for n, each in enumerate(fields)]
    return Layout(DOCUMENTS, found, {f"documents: langchain {below}source={{id}}"})


ON_CHROMA = {
    "open-webui": Layout(
        OPEN_WEBUI,
        [each[1:] for each in WEBUI_RECORDS],
        {
            "file: file-{id} drop",
            "knowledge: {id} drop",
            "knowledge: knowledge-bases id:{id}",
            "knowledge_file: {knowledge_id} file_id={file_id}",
            "user: user-memory-{id} drop",
            "memory: user-memory-{user_id} id:{id}",
        },
    ),
    "dify": dify("Vector_index_{}_Node"),
    "langchain": langchain(),
    "llamaindex": Layout(
        table("documents", "id int PRIMARY KEY", "n"),
        [("docs_v2", key("c", n), dict.fromkeys(("doc_id", "document_id", "ref_doc_id"), str(n))) for n in SIX],
        {"documents: docs_v2 ref_doc_id={id}"},
    ),
    "mem0": Layout(
        USERS,
        [(name, key("c", n), {"user_id": key("u", n % 2 + 1)}) for n in SIX for name in ("mem0", "mem0_entities")],
        {"user: mem0 user_id={id}", "user: mem0_entities user_id={id}"},
    ),
    "numbers": Layout(
        table("project", "id int PRIMARY KEY", "n") + table("product", "id int PRIMARY KEY", "n"),
        [(name, n, {"page": n}) for n in SIX for name in (f"project_{n}", "products")],
        {"project: project_{id} drop", "product: products id:{id}"},
    ),
    "numbers of any table": Layout(
        table("project", "id int PRIMARY KEY", "n"),
        [(f"index_{n}", n, {}) for n in SIX],
        set(),
        {"project: index_{id} drop", "permission: index_{id} drop"},
    ),
    "authors and categories": Layout(
        USERS + DOCUMENTS + table("category", "id uuid PRIMARY KEY", sql_key("g"), 2),
        [("chunks", key("c", n), {"doc": key("d", n), "category_id": key("g", 1), "author": key("u", 1)}) for n in SIX],
        {"documents: chunks doc={id}"},
        {"category: chunks category_id={id}", "user: chunks author={id}"},
    ),
    "names that are values": Layout(
        USERS + DOCUMENTS, [(f"canary{n % 2 + 1}-notes", key("c", n), {"doc": key("d", n)}) for n in SIX], set()
    ),
}
ON_QDRANT = {
    "open-webui": Layout(
        OPEN_WEBUI,
        [
            (f"open-webui_{kind}", id, {"tenant_id": name, **{f"metadata.{k}": v for k, v in fields.items()}})
            for kind, name, id, fields in WEBUI_RECORDS
        ],
        {
            "file: open-webui_files tenant_id=file-{id}",
            "file: open-webui_knowledge metadata.file_id={id}",
            "knowledge: open-webui_knowledge tenant_id={id}",
            "knowledge: open-webui_knowledge id:{id}",
            "knowledge_file: open-webui_knowledge metadata.file_id={file_id} tenant_id={knowledge_id}",
            "user: open-webui_memories tenant_id=user-memory-{id}",
            "memory: open-webui_memories id:{id}",
        },
        {
            f"{who}: open-webui_{kind} metadata.created_by={{id}}"
            for who in ("user", "auth")
            for kind in ("files", "knowledge")
        },
    ),
    "dify": dify("Vector_index_{}_Node", "metadata."),
    "langchain": langchain("metadata."),
}


def nested(fields):
    document = {}
    for path, value in fields.items():
        *above, last = path.split(".")
        (document.setdefault(above[0], {}) if above else document)[last] = value
    return document


def fill(store, layout):
    for name in dict.fromkeys(name for name, _, _ in layout.records):
        store.add(name, {id: nested(fields) for where, id, fields in layout.records if where == name})


async def require_draft(db, url, layout, monkeypatch):
    monkeypatch.setenv("RECONCILER_STORE_RAG_URL", url)
    await db.execute(f"SET search_path = public; {BYSTANDERS}{layout.tables}")
    text = as_toml(await draft(db, Settings.load(), 60))
    assert rules_of(text) == layout.rules, text
    assert rules_of(uncommented(text)) - layout.rules == layout.suggestions, text
    assert "canary" not in text and not any(key(kind, n)[:8] in text for kind in "ufkmds" for n in range(1, 9))
    if layout.rules:
        report = await check(db, Settings.load(), text, 60)
        assert not report.warnings and all(each.found for each in report.rules)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "dify")) for n in ON_CHROMA])
async def test_a_draft_finds_the_vectors_of_each_layout_on_chroma(empty_database, chroma, monkeypatch, name):
    fill(chroma, ON_CHROMA[name])
    async with connect(empty_database) as db:
        await require_draft(db, chroma.url, ON_CHROMA[name], monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", ON_QDRANT)
async def test_a_draft_finds_the_vectors_of_each_layout_on_qdrant(empty_database, qdrant, monkeypatch, name):
    fill(qdrant, ON_QDRANT[name])
    async with connect(empty_database) as db:
        await require_draft(db, qdrant.url, ON_QDRANT[name], monkeypatch)


@pytest.mark.slow
async def test_a_draft_finds_a_table_for_each_dataset_in_the_same_database(empty_database, monkeypatch):
    layout = dify("embedding_{}_nod", "meta.")
    async with connect(empty_database) as db:
        await db.execute("SET search_path = public; CREATE EXTENSION vector")
        for name, id, fields in layout.records:
            await db.execute(f"CREATE TABLE IF NOT EXISTS {name} (id uuid PRIMARY KEY, meta jsonb, embedding vector)")
            await db.execute(
                f"INSERT INTO {name} VALUES ($1, $2::text::jsonb, '[1]')", id, json.dumps(nested(fields)["meta"])
            )
        await require_draft(db, empty_database, layout, monkeypatch)


@pytest.mark.slow
async def test_a_draft_looks_into_only_a_few_of_many_collections(empty_database, chroma, monkeypatch):
    monkeypatch.setattr(records, "LISTED", 300)
    for n in range(400):
        chroma.create(f"file-{key('f', n)}" if n % 2 else f"canary{'abcdefghijklmnopqrst'[n // 20]}-{n}")
    async with connect(empty_database) as db, http_proxy(chroma.endpoint) as proxy:
        await db.execute("SET search_path = public;" + table("file", "id uuid PRIMARY KEY", sql_key("f"), 400))
        monkeypatch.setenv("RECONCILER_STORE_RAG_URL", chroma.url_through(proxy.url))
        text = as_toml(await draft(db, Settings.load(), 60))
    assert rules_of(text) == {"file: file-{id} drop"} and "only the first 300" in text and "canary" not in text
    assert len(proxy.requests) < 120


async def test_a_draft_and_its_evidence_know_every_named_store_of_files(empty_database, s3, tmp_path, monkeypatch):
    bucket = Bucket(s3)
    bucket.put(*(f"exports/canary{n}.zip" for n in SIX))
    for name in ("media", "scans"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(f"RECONCILER_STORE_{name.upper()}_URL", f"file://{tmp_path / name}")
    monkeypatch.setenv("RECONCILER_STORE_COLD_URL", f"s3://{bucket.name}/exports/?endpoint={bucket.endpoint}")
    for n in SIX:
        for path in (f"media/canary{n}.png", f"scans/canary{n}.pdf", f"scans/{key('d', n)}.txt"):
            (tmp_path / path).touch()
    values = (
        f"{sql_key('d')}, 'canary' || n || '.png', '{tmp_path}/scans/canary' || n || '.pdf', 'canary' || n || '.zip'"
    )
    async with connect(empty_database) as db:
        await db.execute("SET search_path = public")
        await db.execute(table("doc", "id uuid PRIMARY KEY, picture text, scan text, export text", values))
        text = as_toml(await draft(db, Settings.load(), 60))
        assert tomllib.loads(text)["tables"]["doc"]["files"] == [
            {"at": "{picture}", "store": "media"},
            {"at": "{scan}"},
            {"at": "exports/{export}", "store": "cold"},
            {"at": "{id}.txt", "store": "scans"},
        ]
        await db.execute("CREATE TABLE history AS SELECT text 'canary1.pdf' AS path")
        (found,) = (await check(db, Settings.load(), text, 60)).evidence
        assert found.ignore == "history.path -> doc" and 'store = "scans"' in found.lines
