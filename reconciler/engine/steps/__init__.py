"""One file for each step of the cycle. `engine/cycle.py` puts them in order."""
