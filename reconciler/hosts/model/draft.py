"""Guesses at a model from samples of the database and look-ups in the stores. No sampled value gets into it."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from reconciler.hosts.model import names, templates
from reconciler.hosts.model.filters import BASENAME
from reconciler.hosts.model.objects import NO_STORE, Objects, StoreName, is_relative, open_objects
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.rules.files_trial import MANY_ROWS
from reconciler.hosts.model.sampling import Sampler, sampling
from reconciler.hosts.model.tables import Field
from reconciler.hosts.model.values import leaves, named_after, words
from reconciler.postgres.connection import Connection
from reconciler.reasons import Reason
from reconciler.settings import Settings

_LOOK_UPS = 20
_JSON_KEYS_PER_COLUMN = 50
_JSON_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,30}")
# It has a folder or an extension, or is long enough to be a generated name.
_FILE_NAME = re.compile(r"(?=.{1,1024}$)(.*/.*|.+\.\w{1,10}|[\w-]{16,})")
# A value that is looked up in a bucket gets into the bucket's access log.
_PRIVATE_WORDS = {"password", "passwd", "secret", "token", "salt", "credential", "credentials", "email", "api"}


class FilesGuess(NamedTuple):
    table: str
    at: str
    store: StoreName | None
    sampled: int
    found: int
    # Many rows name one object.
    shared: bool
    # Why it is only a suggestion.
    doubt: str | None


class RowsGuess(NamedTuple):
    table: str
    target: str
    where: dict[str, str]
    sampled: int
    found: int


@dataclass
class Draft:
    files: list[FilesGuess] = field(default_factory=list)
    rows: list[RowsGuess] = field(default_factory=list)
    # Those whose rows no foreign key deletes.
    vector_tables: list[str] = field(default_factory=list)
    # What was not examined, with the cause.
    skipped: dict[str, str] = field(default_factory=dict)


async def draft(connection: Connection, settings: Settings, seconds: float) -> Draft:
    async with sampling(connection, seconds) as sampler, open_objects(settings, sampler) as objects:
        result = Draft(skipped=sampler.skipped)
        if not objects.stores:
            sampler.skipped |= NO_STORE
        nameable = [each for each in sampler.tables.usable if sampler.tables.find(each.label) is each]
        for relation in nameable:
            has_vectors = any(column.kind == "vector" for column in relation.columns.values())
            if not has_vectors and not objects.stores:
                continue
            samples = {each: values async for each, values in _samples(sampler, relation, has_vectors)}
            for each, values in samples.items():
                result.files += await _guess_files(objects, relation, each, values, has_vectors)
            if has_vectors:
                keys = [key for key in sampler.foreign_keys if key.source == relation.sql and key.cascades]
                cleaning = {relation.sql, *(key.target for key in keys)}
                if len(cleaning) == 1:
                    result.vector_tables.append(relation.label)
                for owner in nameable:
                    if owner.key and owner.sql not in cleaning:
                        result.rows += await _guess_rows(sampler, owner, relation, samples)
    return result


def _placeholder(relation: Relation, field: Field) -> str | None:
    """None if no template can name the field."""
    name = templates.name_of(field)
    try:
        return f"{{{name}}}" if templates.literal(name) == name and names.placeholder(relation, name) == field else None
    except names.BadName:
        return None


async def _samples(sampler: Sampler, relation: Relation, with_ids: bool) -> AsyncIterator[tuple[Field, list[str]]]:
    """Each column and JSON key that a model can name, with its sampled values."""
    for column in relation.columns.values():
        if column.kind not in (("text", "json", "uuid", "integer") if with_ids else ("text", "json")):
            continue
        rows = await sampler.rows(relation, [Field(column.name)]) or []
        found: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for (text,) in rows:
            for path, leaf in leaves(text):
                keys = tuple(key for key in path if key and _JSON_KEY.fullmatch(key))
                if keys == path and (keys or column.kind != "json"):
                    found[keys].append(leaf)
        for keys in sorted(found, key=lambda keys: -len(found[keys]))[:_JSON_KEYS_PER_COLUMN]:
            # A key that only one of several rows has may be a value itself, such as a user's name.
            structural = not keys or len(found[keys]) >= min(2, len(rows))
            if structural and _placeholder(relation, Field(column.name, keys)):
                yield Field(column.name, keys), found[keys]


class _Reading(NamedTuple):
    """One way in which a field's values may be locators."""

    prefix: str
    field: Field
    store: StoreName | None
    values: list[str]


def _readings(field: Field, values: list[str], prefix: str) -> Iterator[_Reading]:
    relative = list(filter(is_relative, values))
    basenames = [value.rpartition("/")[2] for value in values if "/" in value]
    yield _Reading("", field, None, [value for value in values if not is_relative(value)])
    for each, rendered in ((field, relative), (field._replace(filters=(BASENAME,)), basenames)):
        yield _Reading("", each, "local", rendered)
        for folder in dict.fromkeys(("", prefix)):
            yield _Reading(folder, each, "s3", rendered)


async def _guess_files(
    objects: Objects, relation: Relation, field: Field, values: list[str], has_vectors: bool
) -> list[FilesGuess]:
    if _PRIVATE_WORDS.intersection(words(templates.name_of(field))):
        return []
    counts = Counter(value for value in values if _FILE_NAME.fullmatch(value) and value.isprintable())
    most = max(counts.values(), default=0)
    guesses = []
    explained: set[tuple[str, str]] = set()
    for reading in _readings(field, list(counts)[:_LOOK_UPS], objects.stores.parser.prefix):
        placed = (objects.place(reading.prefix + value, reading.store) for value in reading.values)
        locators = [each for each in placed if each and not isinstance(each, Reason)]
        existing = await objects.existing(locators) or set()
        placeholder = _placeholder(relation, reading.field)
        named = {(each.store, each.path) for each in existing}
        if not placeholder or named <= explained:
            continue
        explained |= named
        found = sum(locator in existing for locator in locators)
        doubt = None
        if has_vectors and (field.keys or most > 1):
            doubt = "chunks usually cite a file and do not own it"
        elif found * 2 < len(reading.values):
            doubt = "most of its values name no object"
        at = templates.literal(reading.prefix) + placeholder
        guesses.append(
            FilesGuess(relation.label, at, reading.store, len(reading.values), found, most >= MANY_ROWS, doubt)
        )
    # A rule with a store also follows the locators that name their own.
    with_store = {guess.at for guess in guesses if guess.store and not guess.doubt}
    return [guess for guess in guesses if guess.store or guess.at not in with_store]


async def _guess_rows(
    sampler: Sampler, owner: Relation, target: Relation, samples: dict[Field, list[str]]
) -> list[RowsGuess]:
    assert owner.key
    placeholder = _placeholder(owner, Field(owner.key))
    if not placeholder:
        return []
    # Only the table's own name is tried in front of a key, so that a prefix cannot be a sampled value.
    stems = dict.fromkeys((owner.name, owner.name.removesuffix("s")))
    prefixes = ["", *(stem + separator for stem in stems for separator in "-_:/")]
    candidates: dict[tuple[Field, str], list[str]] = {}
    for each, values in samples.items():
        by_name = named_after((each.column, *each.keys)[-1], owner)
        for prefix in prefixes:
            keys = [value.removeprefix(prefix) for value in values if value.startswith(prefix) and len(value) <= 200]
            # Any small number is the key of some row.
            candidates[each, prefix] = [key for key in keys if prefix or by_name or not key.isdigit()]
    existing = await sampler.existing_keys(owner, {key for keys in candidates.values() for key in keys})

    guesses: dict[tuple[str, ...], RowsGuess] = {}
    # LlamaIndex writes an id under three keys, and indexes this one.
    for each, prefix in sorted(candidates, key=lambda candidate: candidate[0].keys != ("ref_doc_id",)):
        if found := [key for key in candidates[each, prefix] if key in existing]:
            where = {templates.name_of(each): templates.literal(prefix) + placeholder}
            guess = RowsGuess(owner.label, target.label, where, len(samples[each]), len(found))
            guesses.setdefault((each.column, prefix, *found), guess)
    return list(guesses.values())
