"""Medians, their spread, and the order in which contenders run."""

from statistics import median


def in_turns(contenders, repeats):
    """Forwards, then backwards, so that a machine whose speed drifts favours nobody."""
    for repeat in range(repeats):
        for contender in list(contenders)[:: -1 if repeat % 2 else 1]:
            yield repeat, contender


def spread(values, unit=" s", digits=2):
    middle = f"{median(values):.{digits}f}{unit}"
    return middle if len(values) == 1 else f"{middle} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def ratios(above, below, factor=1):
    """One for each repeat in which both ran."""
    return [factor * a / b for a, b in zip(above, below, strict=False)]


def overhead(ours, without):
    """Takes milliseconds, one figure for each repeat."""
    more = [ratio - 100 for ratio in ratios(ours, without, 100)]
    return f"{spread(more, '% more', 1)}: {spread(ours, ' ms', 3)} against {spread(without, ' ms', 3)}"
