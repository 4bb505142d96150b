"""The sampled values of a table, by the columns, JSON keys and lists that a template can name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from reconciler.hosts.model import names, templates
from reconciler.hosts.model.draft.forms import applied
from reconciler.hosts.model.relations import Relation
from reconciler.hosts.model.sampling import ROWS, Sampler
from reconciler.hosts.model.sql import identifier
from reconciler.hosts.model.tables import EACH, Field, Template, fields
from reconciler.hosts.model.values import leaves, words

_CHARACTERS = 2_000_000
_VALUE_CHARACTERS = 200_000
_NAME_CHARACTERS = 1024
_ITEMS = 20
_JSON_KEYS_PER_COLUMN = 50
_JSON_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,30}")
_SCALARS = ("text", "uuid", "integer")
# A value that is looked up in a bucket gets into the bucket's access log.
_PRIVATE_WORDS = {"password", "passwd", "secret", "token", "salt", "credential", "credentials", "email", "api"}

# The values of each field, which has no filters. Only a list has several.
Row = dict[Field, list[str]]


@dataclass(eq=False)
class Sample:
    relation: Relation
    # From rows in which the field's column is not NULL, each with its row's key if there is one.
    values: dict[Field, list[tuple[str, str | None]]] = field(default_factory=dict)
    # Without their private fields.
    rows: list[Row] = field(default_factory=list)
    # Whether `rows` are all that the table has.
    complete: bool = False

    @property
    def key(self) -> Field | None:
        name = self.relation.key if self.relation.primary_key else "id"
        column = self.relation.columns.get(name or "")
        return Field(column.name) if column and column.kind in _SCALARS else None

    @property
    def has_vectors(self) -> bool:
        return any(column.kind == "vector" for column in self.relation.columns.values())

    def texts(self) -> Iterator[str]:
        yield from (value for values in self.values.values() for value, _ in values)
        yield from (value for row in self.rows for values in row.values() for value in values)

    def rendered(self, template: Template) -> list[tuple[str, str | None]]:
        """What the template gives for `rows`, each with its row's key."""
        read, key, found = list(dict.fromkeys(each.bare for each in fields(template))), self.key, []
        for row in self.rows:
            for chosen in product(*(row.get(each, ()) for each in read)):
                parts = [
                    part if isinstance(part, str) else applied(part, chosen[read.index(part.bare)]) for part in template
                ]
                if all(parts):
                    found.append(("".join(parts), row[key][0] if key and key in row else None))
        return found


def is_private(each: Field) -> bool:
    return bool(_PRIVATE_WORDS.intersection(words(templates.name_of(each))))


def can_name(relation: Relation, each: Field) -> bool:
    try:
        (part,) = templates.split(templates.written((each,)))
        return isinstance(part, templates.Placeholder) and names.placeholder(relation, part.name) == each
    except (names.BadName, ValueError):
        return False


async def take_sample(sampler: Sampler, relation: Relation, whole_rows: int) -> Sample:
    sample = Sample(relation)
    key = [sample.key.column] if sample.key else []
    short = []
    for column in relation.columns.values():
        if column.kind in (*_SCALARS, "json", "array") or column.type == "enum":
            rows, _ = await _read(sampler, relation, [column.name, *key], f"{identifier(column.name)} IS NOT NULL")
            found: defaultdict[Field, list[tuple[str, str | None]]] = defaultdict(list)
            for row, values in zip(rows, _by_field(relation, column.name, [row[0] for row in rows]), strict=True):
                for each, items in values.items():
                    found[each] += ((item, row[1] if key else None) for item in items)
            frequent = sorted(found, key=lambda each: -len(found[each]))[:_JSON_KEYS_PER_COLUMN]
            usable = {each: found[each] for each in frequent if can_name(relation, each)}
            sample.values |= usable
            if usable and sum(len(row[0] or "") for row in rows) <= len(rows) * 2 * _NAME_CHARACTERS:
                short.append(column.name)
    if whole_rows and short:
        rows, sample.complete = await _read(sampler, relation, short, "true", whole_rows)
        wanted = {each for each in sample.values if not is_private(each)}
        sample.rows = [{} for _ in rows]
        for number, name in enumerate(short):
            for whole, values in zip(sample.rows, _by_field(relation, name, [r[number] for r in rows]), strict=True):
                whole |= {each: items for each, items in values.items() if each in wanted}
    return sample


async def _read(
    sampler: Sampler, relation: Relation, columns: Sequence[str], condition: str, limit: int = ROWS
) -> tuple[list[list[str | None]], bool]:
    """The texts of some rows, with an array as JSON, and whether there is no other row."""
    if (percent := await sampler.percent(relation)) is None:
        return [], False
    needed = ", ".join(map(identifier, dict.fromkeys(columns)))
    values = (
        f"to_json({identifier(name)})" if relation.columns[name].kind == "array" else identifier(name)
        for name in columns
    )
    texts = ", ".join(f'left({value}::text, {_VALUE_CHARACTERS}) COLLATE "C"' for value in values)
    rows = await sampler.fetch(
        relation.label,
        f"""WITH chosen AS MATERIALIZED (
                SELECT {needed} FROM {relation.sql} TABLESAMPLE SYSTEM ($1) REPEATABLE (0)
                WHERE {condition} ORDER BY md5(ctid::text) LIMIT $2
            ), read AS (SELECT ARRAY[{texts}] AS texts FROM chosen OFFSET 0
            ), sized AS (SELECT texts, sum(length(texts::text)) OVER (ROWS UNBOUNDED PRECEDING) AS size FROM read)
            SELECT texts, (SELECT count(*) FROM chosen) FROM sized WHERE size <= {_CHARACTERS}""",
        *(percent, limit),
    )
    return [row[0] for row in rows or ()], bool(rows and percent >= 100 and len(rows) == rows[0][1] < limit)


def _by_field(relation: Relation, column: str, texts: Iterable[str | None]) -> list[Row]:
    """Each row's values in this column. A position in an array, and a key that may be a value itself, become `*`."""
    kind = relation.columns[column].kind
    documents = [list(leaves(text)) if text else [] for text in texts]
    having = Counter(key for document in documents for key in {key for path, _ in document for key in path})
    # A key that only one of several rows has may be a user's name, for example.
    enough = min(2, sum(map(bool, documents)))
    structural = {key for key, rows in having.items() if key and rows >= enough and _JSON_KEY.fullmatch(key)}
    rows: list[Row] = []
    for document in documents:
        row: Row = {}
        rows.append(row)
        for path, leaf in document:
            keys = tuple(key if key and key in structural else EACH for key in path)
            if len(leaf) <= _NAME_CHARACTERS and leaf.isprintable() and (keys or kind not in ("json", "array")):
                items = row.setdefault(Field(column, keys), [])
                if len(items) < _ITEMS:
                    items.append(leaf)
    return rows
