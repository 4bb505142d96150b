"""Says what the stores hold that no rule of the draft explains."""

from collections import Counter
from collections.abc import Iterator

from reconciler.hosts.model.draft.inventory import Inventory, Place
from reconciler.hosts.model.draft.tokens import Vocabulary
from reconciler.hosts.model.mistakes import quoted

_OUTLINES = 5
_HINTS = 5


def describe(
    inventory: Inventory, vocabulary: Vocabulary, explained: set[Place], hints: dict[str, set[Place]]
) -> Iterator[str]:
    for store, paths in inventory.paths.items():
        if not paths and store in inventory.complete:
            where = f" under {quoted(prefix)}" if (prefix := inventory.prefixes[store]) else ""
            yield f"The {store} store holds no object{where}."
        # What looks like an explained object is an orphan, or belongs to a row that was not sampled.
        familiar = {vocabulary.outline(path) for path in paths if (store, path) in explained}
        outlines = Counter(vocabulary.outline(path) for path in paths if (store, path) not in explained)
        strange = Counter({outline: count for outline, count in outlines.items() if outline not in familiar})
        if strange:
            yield (
                f"No rule explains {strange.total():,} of the {len(paths):,} objects listed in the {store} store. "
                "With N for a number and * for other text:"
            )
            yield from (f"  {count:,} like {quoted(outline)}" for outline, count in strange.most_common(_OUTLINES))
    told = set(explained)
    open_hints = []
    for hint, objects in hints.items():
        if not objects <= told:
            told |= objects
            open_hints.append(hint)
    yield from open_hints[:_HINTS]
