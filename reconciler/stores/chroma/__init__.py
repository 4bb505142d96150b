"""A database of a Chroma server."""
