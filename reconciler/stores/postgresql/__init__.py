"""Tables of a PostgreSQL database as a store of vectors."""
