"""python -m benchmarks --help. BENCH_BATCH_SIZE and the like become settings of the daemon."""

import argparse
import asyncio
import sys
import traceback
from functools import partial

from benchmarks import (
    bulk_delete,
    capture_costs,
    chroma,
    comparison,
    drain,
    headline,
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
        *(scaling.tenfold, scaling.model_tenfold, scaling.replicas),
        *(queue_costs.idle, queue_costs.fairness, queue_costs.claims),
        *(host_costs.deletes, host_writes.writes, host_costs.retrieval),
        *(journal_costs.journal, journal_costs.long_journal),
        *(safety_net.undo, safety_net.waiting),
        *(bulk_delete.model_million, capture_costs.django, chroma.chroma),
    )
}
NAMES = ["headline", *MEASURES, *WORKLOADS]
_HEADLINE_HELP = """`headline` prints the main figures beside their targets, within ten minutes on two idle cores. It
drains each backlog once, and --repeats adds to the small ones. For ten times the load, run `tenfold model_tenfold`."""


async def _compared(rig, workload, repeats, peer_repeats):
    backlog = await drain.prepare(rig, workload)
    cells = await comparison.compare(rig, backlog, repeats, peer_repeats)
    yield *cells, await profile(rig, backlog)


def _repeated(measure, repeats):
    return lambda rig: measure(rig, repeats)


def _tables(options):
    """Each table's header, and by name the functions that take the rig and yield its rows."""
    chosen = options.names or [*MEASURES, *WORKLOADS]
    headlines = {name: _repeated(each, options.repeats or 1) for name, each in headline.ROWS.items()}
    repeats = options.repeats or 3
    measures = {name: _repeated(each, repeats) for name, each in MEASURES.items() if name in chosen}
    drains = {
        name: partial(_compared, workload=each, repeats=repeats, peer_repeats=options.peer_repeats)
        for name, each in WORKLOADS.items()
        if name in chosen
    }
    yield headline.HEADER, headlines if "headline" in chosen else {}
    yield ("Measure", "Result"), measures
    yield (*comparison.HEADER, "Profile"), drains


async def main(options):
    """Returns the names that failed. One failure does not cost the others their hour."""
    failed = []
    print("Medians of the repeats, with the least and the most.")
    async with open_rig() as rig:
        for header, sources in _tables(options):
            if sources:
                print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
            for name, rows in sources.items():
                try:
                    async for cells in rows(rig):
                        print(f"| {' | '.join(cells)} |", flush=True)
                except Exception:
                    traceback.print_exc()
                    failed.append(name)
                finally:
                    rig.kill_daemons()
    return failed


parser = argparse.ArgumentParser(prog="make bench ARGS=...", epilog=_HEADLINE_HELP)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, help="3 by default, and 1 for the headline")
parser.add_argument("--peer-repeats", type=int, default=3, help="at most; the peer takes most of the time")
options = parser.parse_args()
if set(options.names) - set(NAMES) or (options.repeats is not None and options.repeats < 1):
    parser.error(f"--repeats is at least 1, and the names are: {', '.join(NAMES)}")
servers.isolate_environment()
if failed := asyncio.run(main(options)):
    sys.exit(f"failed: {', '.join(failed)}")
