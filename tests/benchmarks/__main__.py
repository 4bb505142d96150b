"""python -m tests.benchmarks [--repeats N] [--no-peer] [NAME...]. BENCH_BATCH_SIZE and the like tune the daemon."""

import argparse
import asyncio
from dataclasses import replace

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
                workload = replace(workload, peer=workload.peer and not options.no_peer)
                print(drain.report(workload, await drain.compare(rig, workload, options.repeats)), flush=True)
        print("\n| Measure | Result |\n|---|---|", flush=True)
        for name in chosen:
            if name in COSTS:
                async for label, result in COSTS[name](rig, options.repeats):
                    print(f"| {label} | {result} |", flush=True)


parser = argparse.ArgumentParser(prog="make bench ARGS=...")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--no-peer", action="store_true")
options = parser.parse_args()
if set(options.names) - set(NAMES) or options.repeats < 1:
    parser.error(f"--repeats is at least 1, and the names are: {', '.join(NAMES)}")
servers.isolate_environment()
asyncio.run(main(options))
