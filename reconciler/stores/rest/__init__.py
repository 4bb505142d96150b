"""What the stores of vectors that are reached over HTTP have in common."""
