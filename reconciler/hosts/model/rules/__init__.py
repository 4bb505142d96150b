"""The kinds of rule. Each has a file here that implements `Rule`, and its place in this list."""

from reconciler.hosts.model.rules.files import FilesRule
from reconciler.hosts.model.rules.rows import RowsRule
from reconciler.hosts.model.rules.rule import Model, Rule
from reconciler.hosts.model.rules.vectors import VectorsRule

__all__ = ["KINDS", "FilesRule", "Model", "RowsRule", "Rule", "VectorsRule"]

KINDS: dict[str, type[Rule]] = {each.kind: each for each in (FilesRule, RowsRule, VectorsRule)}
