"""The upload volume as a store."""
