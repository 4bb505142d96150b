"""python -m tests.drill [--host NAME] [--seed N] [--deletes N] [--faults N]"""

import argparse
import asyncio
import secrets
import sys
import time

from tests.drill.drill import drill
from tests.drill.hosts import HOSTS
from tests.support import servers
from tests.support.bucket import s3_client

parser = argparse.ArgumentParser(prog="make drill ARGS=...")
parser.add_argument("--host", choices=HOSTS, default="nodease")
parser.add_argument("--seed", type=int, default=secrets.randbelow(1_000_000))
parser.add_argument("--deletes", type=int, default=100_000)
parser.add_argument("--faults", type=int, default=200)
options = parser.parse_args()
if options.faults < 1:
    parser.error("--faults must be at least 1")

print(f"seed {options.seed}", flush=True)
servers.isolate_environment()
started = time.monotonic()
with servers.minio_url() as url:
    result = asyncio.run(drill(s3_client(url), options.seed, options.deletes, options.faults, options.host))
print(f"{result.deletes:,} deletes and {sum(result.faults.values())} faults in {time.monotonic() - started:.0f} s")
for name, count in (*sorted(result.faults.items()), *sorted(result.safety_net.items()), *result.violations.items()):
    print(f"{count:8}  {name}")
failed = any(result.violations.values())
print(f"{'FAILED' if failed else 'passed'} with seed {options.seed}")
sys.exit(failed)
