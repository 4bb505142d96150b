"""Finds what leaked without an event, and hands a list of it to the daemon."""
