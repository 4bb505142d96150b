"""The cleanup of one batch of events. Start with cycle.py."""
