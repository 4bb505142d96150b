"""The floor, the peer and `reconciler run` on one backlog, as a row of a table."""

from collections import defaultdict

from benchmarks import drain
from benchmarks.figures import in_turns, ratios, spread

HEADER = ("Workload", "Floor", "PgQueuer", "reconciler", "Of floor", "Times peer", "Longest transaction", "Peak memory")


class Race:
    """The runs of several contenders, and reconciler's speed as a ratio to each."""

    def __init__(self):
        self.runs = defaultdict(list)

    def seconds(self, contender):
        return [run.seconds for run in self.runs[contender]]

    def of(self, floor):
        return spread(ratios(self.seconds(floor), self.seconds("reconciler"), 100), "%", 0)

    def times(self, other):
        return spread(ratios(self.seconds(other), self.seconds("reconciler")), "x")


async def race(rig, backlog, contenders, repeats, peer_repeats):
    result = Race()
    for repeat, contender in in_turns(contenders, repeats):
        if contender != "peer" or repeat < peer_repeats:
            result.runs[contender].append(await drain.run(rig, backlog, contender))
    return result


async def compare(rig, backlog, repeats, peer_repeats):
    workload = backlog.workload
    other_floors = ["plain floor"] * workload.look_ups + ["marking floor"] * workload.marking_floor
    contenders = [*other_floors, "floor", "reconciler", *["peer"] * workload.peer]
    result = await race(rig, backlog, contenders, repeats, peer_repeats)
    ours, peer = result.runs["reconciler"], result.seconds("peer")
    return [
        workload.name,
        spread(result.seconds("floor")),
        spread(peer) if peer else "-",
        spread(result.seconds("reconciler")),
        "; ".join([result.of("floor"), *(f"{floor} {result.of(floor)}" for floor in other_floors)]),
        result.times("peer") if peer else "-",
        f"{max(run.transaction for run in ours):.2f} s",
        f"{max(run.memory for run in ours):.0f} MiB",
    ]
