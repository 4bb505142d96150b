"""`model explain`: what deleting one row would remove. It only reads, and needs nothing of ours in the database."""
