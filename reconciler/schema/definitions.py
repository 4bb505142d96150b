"""The indexes and triggers that a host asks for. A table is named with its schema, quoted only where it must be."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Index:
    """Its name starts with `ix_reconciler_`, and `definition` is what follows the table in CREATE INDEX."""

    name: str
    table: str
    definition: str

    def create_on(self, table: str) -> str:
        return f"CREATE INDEX {self.name} ON {table} {self.definition}"

    def build_as(self, name: str) -> str:
        return f"CREATE INDEX CONCURRENTLY {name} ON {self.table} {self.definition}"


@dataclass(frozen=True)
class Trigger:
    """Its name starts with `reconciler_`. In CREATE TRIGGER, `event` precedes the table and `action` follows it."""

    name: str
    table: str
    event: str
    action: str
    # Whether it also fires under session_replication_role = replica.
    always: bool = False
    # Whether partitions inherit it, and so must be enabled with it.
    by_row: bool = False

    def create_on(self, table: str) -> str:
        create = f"CREATE OR REPLACE TRIGGER {self.name} {self.event} ON {table} {self.action}"
        enable = f"ALTER TABLE {'' if self.by_row else 'ONLY '}{table} ENABLE ALWAYS TRIGGER {self.name}"
        return f"{create}; {enable}" if self.always else create


Definition = Index | Trigger
