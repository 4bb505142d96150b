"""Connections to PostgreSQL, and what may be said when they fail."""
