"""PostgreSQL: connections, installation, and typed calls of the SQL functions."""
