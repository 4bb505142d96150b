"""Installing, checking and removing what reconciler adds to a database."""
