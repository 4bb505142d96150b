"""python -m tests.benchmarks --help. BENCH_BATCH_SIZE and the like become settings of the daemon."""

import argparse
import asyncio

from tests.benchmarks import comparison, drain, host_costs, host_writes, queue_costs, scaling
from tests.benchmarks.profile import profile
from tests.benchmarks.rig import open_rig
from tests.benchmarks.workloads import WORKLOADS
from tests.support import servers

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(scaling.tenfold, scaling.replicas),
        *(queue_costs.idle, queue_costs.fairness, queue_costs.claims),
        *(host_costs.deletes, host_writes.writes, host_costs.retrieval),
    )
}
NAMES = [*WORKLOADS, *MEASURES]


async def main(options):
    chosen = options.names or NAMES
    profiles = {}
    async with open_rig() as rig:
        print(f"Medians of up to {options.repeats}, with the least and the most.\n\n{comparison.HEADER}", flush=True)
        for workload in filter(None, map(WORKLOADS.get, chosen)):
            backlog = await drain.prepare(rig, workload)
            print(await comparison.compare(rig, backlog, options.repeats, options.peer_repeats), flush=True)
            profiles[workload.name] = await profile(rig, backlog)
        print("\n| Measure | Result |\n|---|---|")
        for name, result in profiles.items():
            print(f"| {name}, profile | {result} |", flush=True)
        for measure in filter(None, map(MEASURES.get, chosen)):
            async for label, result in measure(rig, options.repeats):
                print(f"| {label} | {result} |", flush=True)


parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--peer-repeats", type=int, default=3, help="at most; the peer takes most of the time")
options = parser.parse_args()
if set(options.names) - set(NAMES) or options.repeats < 1:
    parser.error(f"--repeats is at least 1, and the names are: {', '.join(NAMES)}")
servers.isolate_environment()
asyncio.run(main(options))
