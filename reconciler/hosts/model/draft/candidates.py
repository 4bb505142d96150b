"""A rule that the draft considers, with what became of it on the sampled rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from reconciler.hosts.model import templates
from reconciler.hosts.model.draft.forms import is_partial
from reconciler.hosts.model.draft.guesses import FilesGuess
from reconciler.hosts.model.draft.inventory import Inventory, Place
from reconciler.hosts.model.draft.samples import Sample
from reconciler.hosts.model.objects import StoreName
from reconciler.hosts.model.rules.files_trial import MANY_ROWS
from reconciler.hosts.model.tables import Field, Template, fields
from reconciler.stores.locators import Locator

LOOK_UPS = 20


@dataclass(eq=False)
class Candidate:
    sample: Sample
    template: Template
    store: StoreName | None
    under: bool
    # It was inferred from objects' names, and is not simply what a column holds.
    computed: bool = False
    # What it renders, each with the key of a row for which it does.
    named: dict[Place, str | None] = field(default_factory=dict)
    # Those of them at which there is something, and the listed objects there.
    real: set[Place] = field(default_factory=set)
    objects: set[Place] = field(default_factory=set)
    # Of the different texts that were tried.
    sampled: int = 0
    found: int = 0
    # How many rows render the commonest text.
    most: int = 0
    # Whether nearly every row renders a text of its own.
    distinct: bool = True
    borrows_from: str | None = None
    doubt: str | None = None

    @property
    def table(self) -> str:
        return self.sample.relation.label

    @property
    def reads(self) -> list[Field]:
        """The fields whose whole value it uses."""
        return list(dict.fromkeys(each.bare for each in fields(self.template) if not is_partial(each)))

    @property
    def fixed_text(self) -> str:
        return " ".join(part for part in self.template if isinstance(part, str))

    @property
    def pattern(self) -> tuple[object, ...]:
        """What it has in common with the same rule for another table."""
        key = self.sample.key
        return self.store, *(p if isinstance(p, str) else (p.bare == key, p.filters) for p in self.template)

    @property
    def share(self) -> float:
        return self.found / max(self.sampled, 1)

    async def verify(
        self, inventory: Inventory, rendered: Sequence[tuple[str, str | None]], witnesses: Collection[Place] = ()
    ) -> None:
        """`witnesses` are the objects from which it was inferred, so other rows are looked up first."""
        counts = Counter(text for text, _ in rendered)
        self.most, self.distinct = max(counts.values(), default=0), len(counts) >= 0.9 * len(rendered)
        placed = self.note(inventory, rendered)
        tried = list(counts)
        if any(each.store not in inventory.complete for each in placed.values()):
            known = {text for text, each in placed.items() if any(o in witnesses for o in inventory.covered(each))}
            tried = sorted(tried, key=lambda text: text in known)[:LOOK_UPS]
        existing = await inventory.existing({placed[text] for text in tried if text in placed})
        self.sampled, self.found = len(tried), sum(placed.get(text) in existing for text in tried)
        self.real |= {(each.store, each.path) for each in existing}

    def note(self, inventory: Inventory, rendered: Sequence[tuple[str, str | None]]) -> dict[str, Locator]:
        """Adds what the listing shows of these texts, and gives those that can be placed."""
        placed = {}
        for text, key in dict(rendered).items():
            if locator := inventory.place(text, self.store, self.under):
                placed[text], place = locator, (locator.store, locator.path)
                self.named[place] = key
                if covered := set(inventory.covered(locator)):
                    self.real.add(place)
                    self.objects |= covered
        return placed

    def as_guess(self) -> FilesGuess:
        text = templates.written(self.template)
        at, under = (None, text) if self.under else (text, None)
        # A column that names an object which is missing is a fault, but a path that is computed may well be unused.
        optional = (self.computed or self.under) and self.share < 0.9
        shared = self.most >= MANY_ROWS and not self.borrows_from and not (self.computed and self.doubt)
        return FilesGuess(
            self.table, at, under, self.store, self.sampled, self.found, shared, optional, self.borrows_from, self.doubt
        )
