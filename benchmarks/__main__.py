"""python -m benchmarks --help. BENCH_BATCH_SIZE and the like become settings of the daemon."""

import argparse
import asyncio
import sys
import traceback

from benchmarks import (
    bulk_delete,
    comparison,
    drain,
    host_costs,
    host_writes,
    journal_costs,
    queue_costs,
    safety_net,
    scaling,
)
from benchmarks.profile import profile
from benchmarks.rig import open_rig
from benchmarks.workloads import WORKLOADS
from tests.support import servers

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(scaling.tenfold, scaling.replicas),
        *(queue_costs.idle, queue_costs.fairness, queue_costs.claims),
        *(host_costs.deletes, host_writes.writes, host_costs.retrieval),
        *(journal_costs.journal, journal_costs.long_journal),
        *(safety_net.against_release, safety_net.undo, safety_net.waiting),
        bulk_delete.model_million,
    )
}
NAMES = [*MEASURES, *WORKLOADS]


async def rows_of(rig, name, options):
    if name in MEASURES:
        async for label, result in MEASURES[name](rig, options.repeats):
            yield label, result
    else:
        backlog = await drain.prepare(rig, WORKLOADS[name])
        cells = await comparison.compare(rig, backlog, options.repeats, options.peer_repeats)
        yield *cells, await profile(rig, backlog)


async def main(options):
    """Returns the names that failed. One failure does not cost the others their hour."""
    chosen, failed = options.names or NAMES, []
    print(f"Medians of up to {options.repeats}, with the least and the most.")
    async with open_rig() as rig:
        for names, header in ((MEASURES, ("Measure", "Result")), (WORKLOADS, (*comparison.HEADER, "Profile"))):
            if names := [name for name in names if name in chosen]:
                print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
            for name in names:
                try:
                    async for cells in rows_of(rig, name, options):
                        print(f"| {' | '.join(cells)} |", flush=True)
                except Exception:
                    traceback.print_exc()
                    failed.append(name)
                finally:
                    rig.kill_daemons()
    return failed


parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--peer-repeats", type=int, default=3, help="at most; the peer takes most of the time")
options = parser.parse_args()
if set(options.names) - set(NAMES) or options.repeats < 1:
    parser.error(f"--repeats is at least 1, and the names are: {', '.join(NAMES)}")
servers.isolate_environment()
if failed := asyncio.run(main(options)):
    sys.exit(f"failed: {', '.join(failed)}")
