"""The daemon's loops: each is one bounded pass, repeated by the runner."""
