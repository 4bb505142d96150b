"""What a rule is given to explain itself."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reconciler.hosts.model.explain.nodes import Row
from reconciler.hosts.model.explain.reader import MOST, Reader
from reconciler.stores.stores import Stores

if TYPE_CHECKING:
    from reconciler.hosts.model.rules.rule import Model


@dataclass
class Scene:
    model: "Model"
    reader: Reader
    stores: Stores
    # The rows that keep nothing, because they would be gone.
    gone: set[Row] = field(default_factory=set)
    # How many more things may be followed.
    room: int = MOST

    def take(self, wanted: int) -> int:
        """How many of these there is room for."""
        granted = min(wanted, self.room)
        self.room -= granted
        self.reader.complete &= granted == wanted
        return granted
