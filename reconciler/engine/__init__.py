"""The queue and the cleanup cycle, for any host and any store. Start with cycle.py."""
