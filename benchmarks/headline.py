"""The figures that have a target, with only the contenders that each target names, within ten minutes on two cores."""

from benchmarks import capture_costs, comparison, drain, host_writes
from benchmarks.figures import spread
from benchmarks.workloads import WORKLOADS

HEADER = ("Headline", "Result", "Target")
_AGAINST = {
    "floor": "against the plain floor",
    "marking floor": "against the floor with the two outbox updates",
    "peer": "times PgQueuer's speed",
}


def _drain(name, targets, once=False):
    async def rows(rig, repeats):
        workload = WORKLOADS[name]
        first, *others = targets
        backlog = await drain.prepare(rig, workload)
        race = await comparison.race(rig, backlog, [first, "reconciler", *others], 1 if once else repeats, 1)
        for other, target in targets.items():
            result = race.of(other) if other.endswith("floor") else race.times(other)
            if race.seconds(other):
                result += f": {spread(race.seconds('reconciler'))} against {spread(race.seconds(other))}"
            yield f"{workload.name}, {_AGAINST[other]}", result, target

    return rows


async def _django(rig, repeats):
    async for label, result in capture_costs.django(rig, max(repeats, 3)):
        yield label, result, "15% more" if "delete" in label else "8% more"


async def _pgbench(rig, repeats):
    async for label, result in host_writes.pgbench_inserts(rig, max(repeats, 3)):
        yield label, result, "15% more"


ROWS = {
    "documents": _drain("documents", {"marking floor": "75%", "peer": "3.3x"}),
    "large-kb": _drain("large-kb", {"floor": "70%"}, once=True),
    "model-statement": _drain("model-statement", {"floor": "70%"}, once=True),
    "model-rows": _drain("model-rows", {"floor": "60%", "peer": "4x"}),
    "django": _django,
    "writes": _pgbench,
}
