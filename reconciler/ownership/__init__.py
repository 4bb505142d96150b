"""Which database a store belongs to. docs/guides/restore.md describes the behaviour."""
