"""Infers templates from where a row's values appear in an object's name. Nothing here touches a store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice, pairwise

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft import forms
from reconciler.hosts.model.draft.samples import Row, Sample
from reconciler.hosts.model.draft.tokens import TOKEN, Vocabulary, essence, is_generated, is_number, singulars, spans
from reconciler.hosts.model.tables import Field, Template, fields
from reconciler.hosts.model.values import words

# For each outline and each field, so many values are tried from each end of their order, each in so many names.
_KEYS = 3
_NAMES = 2
_OUTLINES = 200
_ROWS_PER_VALUE = 2
_READINGS = 8

# For each outline, the names that hold each essence.
Index = list[dict[str, list[str]]]


def essences(value: str) -> set[str]:
    """By which the value can be found in a name."""
    if value.isalnum():
        return {value.lstrip("0")} - {""}
    name = value.partition("?")[0].rstrip("/").rpartition("/")[2]
    return {essence(each) for each in (value, name, name.rpartition(".")[0])} - {""}


def index_names(names: Iterable[str], tables: Iterable["Inference"], vocabulary: Vocabulary) -> Index:
    wanted = {key for each in tables for by_key in each.anchors.values() for key in by_key}
    alike: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        if name.isprintable() and (keys := {key for key, _, _ in spans(name) if key in wanted}):
            by_key = alike[vocabulary.outline(name)]
            for key in keys:
                by_key[key].append(name)
    return [dict(each) for each in sorted(alike.values(), key=len, reverse=True)[:_OUTLINES]]


def _anchors(sample: Sample) -> dict[Field, dict[str, list[Row]]]:
    """The rows by the values that may single one out. A number may only if it is some id."""
    found: defaultdict[Field, dict[str, list[Row]]] = defaultdict(dict)
    names = {each: words(templates.name_of(each)) for each in sample.values}
    ids = {each for each, name in names.items() if each == sample.key or {"id", "ids", "number"} & set(name[-1:])}
    for row in sample.rows:
        for field, values in row.items():
            for key in (key for value in values for key in essences(value)):
                if field in ids or not is_number(key) or is_generated(key):
                    rows = found[field].setdefault(key, [])
                    if len(rows) < _ROWS_PER_VALUE:
                        rows.append(row)
    return {field: by_key for field, by_key in found.items() if len(by_key) > 1 or field in ids or len(sample.rows) < 2}


class Inference:
    def __init__(self, sample: Sample, vocabulary: Vocabulary) -> None:
        self._sample = sample
        self._vocabulary = vocabulary
        self.anchors = _anchors(sample)
        self._cuts = {
            field: forms.of_addresses([value for value in dict(values) if "/" in value], vocabulary)
            for field, values in sample.values.items()
        }
        relation = sample.relation
        self._own_words = {word for name in (relation.name, *relation.columns) for word in singulars(name)}

    def proposals(self, index: Index) -> dict[tuple[Template, bool], set[str]]:
        """Each template, and whether it is one for `under`, with the names that suggest it. Fixed text is censored."""
        pairs: dict[tuple[str, int], Row] = {}
        for by_key in self.anchors.values():
            for alike in index:
                # Only a short number shows how it is padded.
                keys = sorted(by_key.keys() & alike.keys(), key=lambda key: (len(key), key))
                for key in dict.fromkeys(keys[:_KEYS] + keys[-_KEYS:]):
                    pairs |= {(name, id(row)): row for name in alike[key][:_NAMES] for row in by_key[key]}
        found: defaultdict[tuple[Template, bool], set[str]] = defaultdict(set)
        for (name, _), row in pairs.items():
            for template in self.readings(name, row):
                for each, under in ((template, False), *((start, True) for start in _starts(template))):
                    censored = tuple(self._vocabulary.censored(p) if isinstance(p, str) else p for p in each)
                    found[censored, under].add(name)
        return found

    def readings(self, name: str, row: Row) -> list[Template]:
        """The templates that render the name for this row, with as little fixed text as they can."""
        present = {key for key, _, _ in spans(name)}
        texts = [
            (text, each)
            for field, values in sorted(row.items(), key=lambda item: item[0] != self._sample.key)
            for value in values
            if not present.isdisjoint(essences(value))
            for text, each in forms.spellings(field, value, self._cuts[field]).items()
        ]
        # In `uploads/user/`, the word is likelier to be the table's name than a row's role.
        unambiguous = [each for each in texts if not self._own_words.issuperset(singulars(each[0]))]
        # A longer value that holds the key, such as the row's own path, would hide it.
        key = self._sample.key
        keys = [text for text, each in texts if each == key and is_generated(text)]
        apart = [(text, each) for text, each in texts if each.bare == key or not any(one in text for one in keys)]
        choices = dict.fromkeys(map(tuple, (unambiguous, apart, texts)))
        found = (_joined(parts) for usable in choices for parts in islice(_tilings(name, usable), _READINGS))
        return [each for each in dict.fromkeys(found) if _is_allowed(each)]


def _tilings(name: str, texts: Collection[tuple[str, Field]]) -> Iterator[Template]:
    pieces = [piece.span() for piece in TOKEN.finditer(name)]
    starts, ends = [start for start, _ in pieces], {end for _, end in pieces} | {len(name)}

    def onward(position: int) -> Iterator[Template]:
        for start in (each for each in starts if each >= position):
            matches = [
                (length, parts)
                for text, field in texts
                for length, parts in forms.spelled_at(name[start:], field, text)
                if start + length in ends or not name[start + length - 1].isalnum()
            ]
            if matches:
                longest = max(length for length, _ in matches)
                best = sorted((parts for length, parts in matches if length == longest), key=len)[:3]
                for rest in onward(start + longest):
                    yield from ((name[position:start], *parts, *rest) for parts in best)
                return
        yield (name[position:],)

    return onward(0)


def _joined(parts: Template) -> Template:
    joined: list[str | Field] = []
    for is_text, alike in groupby((part for part in parts if part), key=lambda part: isinstance(part, str)):
        run = list(alike)
        joined += ["".join(map(str, run))] if is_text else run
    return tuple(joined)


def _is_allowed(template: Template) -> bool:
    read = fields(template)
    return 0 < len(read) <= templates.MAX_PLACEHOLDERS and len({each.bare for each in read if each.is_list}) <= 1


def _starts(template: Template) -> Iterator[Template]:
    """Its beginnings that end just after a whole value, and so are fit for `under`."""
    for number, (part, following) in enumerate(pairwise(template)):
        is_whole = isinstance(part, Field) and not forms.is_partial(part)
        if is_whole and isinstance(following, str) and following[0] in "/_-.":
            yield (*template[: number + 1], following[0])
