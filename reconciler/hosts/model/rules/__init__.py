"""The kinds of rule. Each has a file here that implements `Rule`, and its place in this list."""

from reconciler.hosts.model.rules.files import FilesRule
from reconciler.hosts.model.rules.rows import RowsRule
from reconciler.hosts.model.rules.rule import Model, Rule

__all__ = ["KINDS", "FilesRule", "Model", "RowsRule", "Rule"]

KINDS: dict[str, type[Rule]] = {each.kind: each for each in (FilesRule, RowsRule)}
