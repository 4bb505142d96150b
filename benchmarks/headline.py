"""The figures that have a target, with only the contenders that each target names."""

from benchmarks import bulk_delete, capture_costs, comparison, drain, host_writes, residue
from benchmarks.figures import spread
from benchmarks.workloads import WORKLOADS

HEADER = ("Headline", "Result", "Target")
_AGAINST = {
    "marking floor": "against the floor with the two outbox updates",
    "peer": "times PgQueuer's speed",
}


def _drain(name, targets, once=False, floor="the plain floor"):
    against = _AGAINST | {"floor": f"against {floor}"}

    async def rows(rig, repeats):
        workload = rig.scaled(WORKLOADS[name])
        first, *others = targets
        backlog = await drain.prepare(rig, workload)
        race = await comparison.race(rig, backlog, [first, "reconciler", *others], 1 if once else repeats, 1)
        for other, target in targets.items():
            result = race.of(other) if other.endswith("floor") else race.times(other)
            if race.seconds(other):
                result += f": {spread(race.seconds('reconciler'))} against {spread(race.seconds(other))}"
            yield f"{workload.name}, {against[other]}", result, target

    return rows


async def _django(rig, repeats):
    async for label, result in capture_costs.django(rig, max(repeats, 3)):
        yield label, result, "15% more" if "delete" in label else "8% more"


async def _pgbench(rig, repeats):
    async for label, result in host_writes.pgbench_inserts(rig, max(repeats, 3)):
        yield label, result, "15% more"


async def _million(rig, _repeats):
    async for label, result in bulk_delete.statement(rig):
        yield label, result, "6x"


async def _residue(rig, repeats):
    async for label, result in residue.model_residue(rig, repeats):
        yield label, result, "200 bytes"


ROWS = {
    "documents": _drain("documents", {"marking floor": "75%", "peer": "3.3x"}),
    "large-kb": _drain("large-kb", {"floor": "70%"}, once=True),
    "model-statement": _drain("model-statement", {"floor": "70%"}, once=True),
    "model-emptied": _drain("model-emptied", {"floor": "70%"}, once=True),
    "model-rows": _drain("model-rows", {"floor": "60%", "peer": "4x"}),
    "django": _django,
    "writes": _pgbench,
    "million": _million,
    "residue": _residue,
    # Last, so that MinIO's housekeeping disturbs none of the above.
    "model-s3": _drain("model-s3", {"floor": "none"}, floor="a floor with the same look-ups"),
    "folder": _drain("folder", {"floor": "80%"}, once=True, floor="a bare list and delete"),
}
