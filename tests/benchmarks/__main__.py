"""python -m tests.benchmarks --help. BENCH_BATCH_SIZE and the like become settings of the daemon."""

import argparse
import asyncio

from tests.benchmarks import drain, host_costs, queue_costs
from tests.benchmarks.rig import open_rig
from tests.support import servers

COSTS = {
    measure.__name__: measure
    for measure in (
        *(queue_costs.idle, queue_costs.fairness, queue_costs.claims),
        *(host_costs.deletes, host_costs.writes, host_costs.retrieval),
    )
}
NAMES = [*drain.WORKLOADS, *COSTS]


async def main(options):
    chosen = options.names or NAMES
    async with open_rig() as rig:
        print(f"Medians of {options.repeats}, with the least and the most.\n\n{drain.HEADER}", flush=True)
        for name in chosen:
            if workload := drain.WORKLOADS.get(name):
                results = await drain.compare(rig, workload, options.repeats, options.peer_repeats)
                print(drain.report(workload, results), flush=True)
        print("\n| Measure | Result |\n|---|---|", flush=True)
        for name in chosen:
            if name in COSTS:
                async for label, result in COSTS[name](rig, options.repeats):
                    print(f"| {label} | {result} |", flush=True)


parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--peer-repeats", type=int, default=3, help="at most; the peer takes most of the time")
options = parser.parse_args()
if set(options.names) - set(NAMES) or options.repeats < 1:
    parser.error(f"--repeats is at least 1, and the names are: {', '.join(NAMES)}")
servers.isolate_environment()
asyncio.run(main(options))
