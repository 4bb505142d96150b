"""Who owns an object that lies in the folder of another table's row, or that two tables name."""

import re

from reconciler.hosts.model.draft import forms
from reconciler.hosts.model.draft.candidates import Candidate
from reconciler.hosts.model.draft.columns import has_own_key
from reconciler.hosts.model.draft.inventory import Place
from reconciler.hosts.model.mistakes import quoted
from reconciler.hosts.model.tables import fields


def weigh_nesting(candidates: list[Candidate]) -> None:
    """A live row keeps all that it covers, so a folder gets no rule if what lies in it has owners of its own."""
    sure = [each for each in candidates if not each.doubt]
    above: dict[Candidate, str] = {}
    for inner in (each for each in candidates if not (each.computed and each.doubt)):
        around = {outer: _inside(inner, outer) for outer in sure if outer.sample is not inner.sample}
        # The innermost folder comes last, and so is the one that is named.
        for outer, starts in sorted(around.items(), key=lambda item: max(item[1].values(), default=0)):
            if starts and not inner.doubt and _owns_inside(inner, outer, starts):
                above[outer] = inner.table
            elif _borrows(inner, outer, starts):
                inner.borrows_from = outer.table
    for each in candidates:
        if each.borrows_from:
            each.doubt = None
        elif each in above:
            each.doubt = (
                f"what rows of {quoted(above[each])} own lies inside, "
                "and none of that would go while the row with the outer folder lives"
            )


def _inside(inner: Candidate, outer: Candidate) -> dict[Place, int]:
    """Each real name of `inner` that `outer` covers, with the length of what covers it."""
    if not outer.under:
        return {place: len(place[1]) for place in inner.real & outer.real}
    return {
        (store, path): end
        for store, path in inner.real
        for end in (found.end() for found in re.finditer(r"[/_.-]", path))
        if (store, path[:end]) in outer.named
    }


def _owns_inside(inner: Candidate, outer: Candidate, starts: dict[Place, int]) -> bool:
    if not outer.under or all(len(path) == start for (_, path), start in starts.items()):
        return False
    if inner.computed or has_own_key(inner, starts):
        return True
    most = len(inner.objects & outer.objects) * 2 >= len(outer.objects)
    return not inner.under and (most or not inner.sample.complete)


def _borrows(inner: Candidate, outer: Candidate, starts: dict[Place, int]) -> bool:
    if inner.computed or inner.sample.has_vectors or has_own_key(inner):
        return False
    if not outer.under:
        return bool(starts) and _is_address(inner) and not _is_address(outer)
    keyed = outer.computed or has_own_key(outer)
    if not starts:
        # The rows that it lies inside need not be among those that were sampled.
        same_store = {store for store, _ in inner.real} & {store for store, _ in outer.real}
        return inner.under and keyed and not inner.doubt and not outer.sample.complete and bool(same_store)
    return keyed or any(len(path) > start for (_, path), start in starts.items())


def _is_address(each: Candidate) -> bool:
    return any(map(forms.is_address, fields(each.template)))
