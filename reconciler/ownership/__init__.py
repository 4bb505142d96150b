"""Which database a store belongs to. docs/guides/migrations-and-backups.md describes the behaviour."""
