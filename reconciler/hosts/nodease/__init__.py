"""The host for Nodease, whose deletes are lifecycle functions that hide rows."""
