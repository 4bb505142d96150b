"""Rules for the columns, JSON keys and lists whose values are the addresses of objects or of folders."""

import re
from collections.abc import Iterator, Mapping

from reconciler.hosts.model.draft import forms
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.inventory import Inventory, Place
from reconciler.hosts.model.draft.samples import Sample, can_name, is_private
from reconciler.hosts.model.draft.tokens import Vocabulary, essence, is_generated, spans
from reconciler.hosts.model.filters import BASENAME, Filter
from reconciler.hosts.model.objects import StoreName, is_relative
from reconciler.hosts.model.tables import Field, Template, fields

# It has a folder or an extension, or is long enough to be a generated name.
_FILE_NAME = re.compile(r".*/.*|.+\.\w{1,10}|[\w-]{16,}")
# The rarer readings are many, so each is given up if it finds nothing for this many values.
_FIRST_LOOK_UPS = 6

_Values = list[tuple[str, str | None]]


async def guess_columns(inventory: Inventory, vocabulary: Vocabulary, sample: Sample) -> list[Candidate]:
    guesses = []
    for field, every in sample.values.items():
        values = [(value, key) for value, key in every if _FILE_NAME.fullmatch(value)]
        if values and not is_private(field) and sample.relation.columns[field.column].kind != "integer":
            readings = _readings(sample, field, values, vocabulary, inventory.prefixes)
            found = [each for each, rendered in readings if await _finds(inventory, each, rendered)]
            guesses += _kept_apart(_fewest(found))
    for each in guesses:
        each.note(inventory, sample.rendered(each.template))
    return guesses


def _readings(
    sample: Sample, field: Field, values: _Values, vocabulary: Vocabulary, prefixes: Mapping[StoreName, str]
) -> Iterator[tuple[Candidate, _Values]]:
    """Each way in which the values may be locators, the simplest first, with what it renders."""
    paths = [(value, key) for value, key in values if "/" in value]
    cuts = forms.of_addresses(list(dict(paths)), vocabulary)
    # Where both serve, a cut leaves the addresses of other sites alone, and a base name survives a move.
    shortened = [*cuts, (BASENAME,)] if any(map(forms.is_web_address, dict(paths))) else [(BASENAME,), *cuts]
    places: list[tuple[str, StoreName | None]] = [("", None)]
    places += ((folder, store) for store, prefix in prefixes.items() for folder in ("", prefix))
    for filters, under in [*((each, False) for each in [(), *shortened]), *((each, True) for each in [(), *cuts])]:
        if not can_name(sample.relation, read := forms.with_filters(field, *filters)):
            continue
        texts = [
            (text, key)
            for value, key in (paths if filters or under else values)
            if (text := forms.applied(read, value))
        ]
        for folder, store in dict.fromkeys(places):
            template: Template = tuple(part for part in (folder, read, "/" * under) if part)
            rendered = [(folder + text + "/" * under, key) for text, key in texts if is_relative(text) == bool(store)]
            if rendered:
                yield Candidate(sample, template, store, under), rendered


async def _finds(inventory: Inventory, each: Candidate, rendered: _Values) -> bool:
    if each.under or forms.is_address(fields(each.template)[0]):
        placed = each.note(inventory, rendered)
        if not each.real and not await inventory.existing(list(placed.values())[:_FIRST_LOOK_UPS]):
            return False
    await each.verify(inventory, rendered)
    each.doubt = _doubt(each)
    return bool(each.real)


def _doubt(each: Candidate) -> str | None:
    if each.sample.has_vectors and (each.reads[0].keys or each.most > 1):
        return "chunks usually cite a file and do not own it"
    if each.under and has_own_key(each):
        return None
    if each.share < 0.5:
        return "most of its values name no object"
    if each.under and not (each.distinct and all(is_generated(path) for _, path in each.real)):
        return "nothing in a folder's name shows that it belongs to one row"
    return None


def has_own_key(each: Candidate, starts: dict[Place, int] | None = None) -> bool:
    """Whether each real name holds its row's key. With `starts`, those names must hold it from there on."""
    places = starts or dict.fromkeys(each.real, 0)
    keys = {place: each.named.get(place) or "" for place in places}
    # One small number can be there by chance.
    if not each.distinct or not (len(set(keys.values())) > 1 or any(map(is_generated, keys.values()))):
        return False
    return all(
        key and (key == "0" or essence(key) in (text for text, _, _ in spans(path[places[store, path] :])))
        for (store, path), key in keys.items()
    )


def _fewest(candidates: list[Candidate]) -> list[Candidate]:
    chosen = []
    explained: set[Place] = set()
    for each in sorted(candidates, key=lambda each: -len(each.real)):
        if not each.real <= explained:
            explained |= each.real
            chosen.append(each)
    # A rule with a store also follows the locators that name their own.
    with_store = {each.template for each in chosen if each.store and not each.doubt}
    return [each for each in candidates if each in chosen and (each.store or each.template not in with_store)]


def _kept_apart(chosen: list[Candidate]) -> list[Candidate]:
    """A rule for whole values must pass over those with a scheme that another cuts off, which it cannot follow."""
    cuts = (cut for each in chosen for cut in fields(each.template)[0].filters[:1] if cut.name == "after")
    others = [Filter("before", cut.arguments) for cut in cuts if re.fullmatch(r"[\w+.-]+:/*", str(cut.arguments[0]))]
    for each in chosen:
        if isinstance(first := each.template[0], Field) and not first.filters:
            each.template = (forms.with_filters(first, *others), *each.template[1:])
    return chosen
