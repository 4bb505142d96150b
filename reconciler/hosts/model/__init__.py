"""The declared model: its file, its check against the database, and the SQL that it becomes."""
