"""The floor, the peer and `reconciler run` on one backlog, as a row of a table."""

from collections import defaultdict

from benchmarks import drain
from benchmarks.figures import in_turns, ratios, spread

HEADER = ("Workload", "Floor", "PgQueuer", "reconciler", "Of floor", "Times peer", "Longest transaction", "Peak memory")


async def compare(rig, backlog, repeats, peer_repeats):
    workload = backlog.workload
    other_floors = ["plain floor"] * workload.look_ups + ["marking floor"] * workload.marking_floor
    runs = defaultdict(list)
    for repeat, contender in in_turns([*other_floors, "floor", "reconciler", *["peer"] * workload.peer], repeats):
        if contender != "peer" or repeat < peer_repeats:
            runs[contender].append(await drain.run(rig, backlog, contender))
    seconds = {contender: [run.seconds for run in its_runs] for contender, its_runs in runs.items()}
    ours, peer = seconds["reconciler"], seconds.get("peer")

    def of(floor):
        return spread(ratios(seconds[floor], ours, 100), "%", 0)

    return [
        workload.name,
        spread(seconds["floor"]),
        spread(peer) if peer else "-",
        spread(ours),
        "; ".join([of("floor"), *(f"{floor} {of(floor)}" for floor in other_floors)]),
        spread(ratios(peer, ours), "x", 1) if peer else "-",
        f"{max(run.transaction for run in runs['reconciler']):.2f} s",
        f"{max(run.memory for run in runs['reconciler']):.0f} MiB",
    ]
