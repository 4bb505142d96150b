"""Ten times the load on each host, and more replicas."""

from collections import defaultdict
from dataclasses import replace

from benchmarks import drain
from benchmarks.figures import in_turns, ratios, spread
from benchmarks.profile import profile
from benchmarks.workloads import WORKLOADS


def tenfold(rig, repeats):
    return _tenfold(rig, repeats, WORKLOADS["documents"], "200,000 documents", "document")


def model_tenfold(rig, repeats):
    return _tenfold(rig, repeats, WORKLOADS["model-rows"], "Model: 200,000 rows", "row")


async def _tenfold(rig, repeats, first, label, each):
    """Each large drain is compared with the mean of the small ones just before and after it."""
    first = rig.scaled(first)
    small = await drain.prepare(rig, first)
    large = await drain.prepare(rig, replace(first, documents=10 * first.documents, live=10 * first.live), "tenfold")
    runs = defaultdict(list)
    for backlog in [small, *[large, small] * min(repeats, 3)]:
        for contender in ("floor", "reconciler"):
            runs[contender].append(await drain.run(rig, backlog, contender))

    def growth(contender, measure, unit, factor):
        values = [getattr(run, measure) for run in runs[contender]]
        around = [(before + after) / 2 for before, after in zip(values[:-1:2], values[2::2], strict=True)]
        return f"{spread(values[1::2], unit, 1)}; {spread(ratios(values[1::2], around, factor), 'x')} that of 20,000"

    for contender in runs:
        yield f"{label}, {contender}", f"{growth(contender, 'seconds', ' s', 0.1)} for each {each}"
    yield f"{label}, peak memory", growth("reconciler", "memory", " MiB", 1)
    yield f"{label}, longest transaction", f"{max(run.transaction for run in runs['reconciler'][1::2]):.2f} s"
    yield f"{label}, profile", await profile(rig, large)


async def replicas(rig, repeats):
    backlog = await drain.prepare(rig, rig.scaled(WORKLOADS["documents"]))
    seconds = defaultdict(list)
    for _, count in in_turns((1, 2, 4), repeats):
        workload = replace(backlog.workload, replicas=count)
        seconds[count].append((await drain.run(rig, backlog._replace(workload=workload))).seconds)
    for count, times in seconds.items():
        yield f"20,000 documents, replicas: {count}", f"{spread(times)}; {spread(ratios(times, seconds[1]), 'x')}"
