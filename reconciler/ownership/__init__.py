"""Which database a store belongs to. docs/one-owner.md describes the behaviour."""
