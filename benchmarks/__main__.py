"""python -m benchmarks --help. BENCH_BATCH_SIZE and the like become settings of the daemon."""

import argparse
import asyncio
import sys

from benchmarks.rig import open_rig
from benchmarks.tables import MEASURES, NAMES, print_tables
from benchmarks.workloads import WORKLOADS
from tests.support import servers

_HEADLINE_HELP = """`headline` prints the main figures beside their targets. It drains each backlog once, and --repeats
adds to the small ones. For ten times the load, run `tenfold model_tenfold`."""


async def main(options):
    print("Medians of the repeats, with the least and the most.")
    if options.scale != 1:
        print(f"Every size is {options.scale:g} times what its label says.")
    names = options.names or [*MEASURES, *WORKLOADS]
    async with open_rig(options.scale) as rig:
        return await print_tables(rig, names, options.repeats, options.peer_repeats, not options.no_profile)


parser = argparse.ArgumentParser(prog="make bench ARGS=...", epilog=_HEADLINE_HELP)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(NAMES)}")
parser.add_argument("--repeats", type=int, help="3 by default, and 1 for the headline")
parser.add_argument("--peer-repeats", type=int, default=3, help="at most; the peer takes most of the time")
parser.add_argument("--scale", type=float, default=1, help="the fraction of every size and wait, such as 0.1")
parser.add_argument("--no-profile", action="store_true", help="saves one drain of each workload")
options = parser.parse_args()
if set(options.names) - set(NAMES):
    parser.error(f"the names are: {', '.join(NAMES)}")
if options.repeats is not None and options.repeats < 1:
    parser.error("--repeats is at least 1")
if not 0 < options.scale <= 1:
    parser.error("--scale is above 0 and at most 1")
servers.isolate_environment()
if failed := asyncio.run(main(options)):
    sys.exit(f"failed: {', '.join(failed)}")
