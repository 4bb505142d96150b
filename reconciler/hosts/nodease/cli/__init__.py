"""The commands that only Nodease has."""
