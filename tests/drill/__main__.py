"""python -m tests.drill [--host NAME] [--seed N] [--deletes N] [--faults N] ..."""

import argparse
import asyncio
import os
import secrets
import sys
import time

from tests.drill.drill import drill
from tests.drill.hosts import HOSTS
from tests.drill.plan import Plan
from tests.support import servers
from tests.support.bucket import s3_client

parser = argparse.ArgumentParser(prog="make drill ARGS=...")
parser.add_argument("--host", choices=HOSTS)
parser.add_argument("--seed", type=int, default=secrets.randbelow(1_000_000))
parser.add_argument("--deletes", type=int)
parser.add_argument("--faults", type=int)
parser.add_argument("--batch-size", type=int, help="of the replicas")
parser.add_argument("--poll-seconds", type=float, help="of the replicas")
parser.add_argument("--lease-seconds", type=int, help="of the replicas")
parser.add_argument("--s3-share", type=float, help="how many of the objects are in the bucket")
parser.add_argument("--rest-seconds", type=float, help="between two uses of the safety net")
parser.add_argument("--deletes-per-name", type=int, help="after which the common file name changes")
parser.add_argument("--namesake-share", type=float, help="how many of the objects have the common file name")
parser.add_argument("--width", type=int, help="with a model, how many cases of a scene share its statements")
parser.add_argument("--bulks", type=int, help="with a model, how many plain bulk deletes each cycle of scenes has")
parser.set_defaults(**Plan._field_defaults)
plan = Plan(**vars(parser.parse_args()))
if min(plan.faults, plan.deletes_per_name, plan.width, plan.bulks) < 1:
    parser.error("--faults, --deletes-per-name, --width and --bulks must be at least 1")
if not 0 < plan.s3_share < 1:
    parser.error("--s3-share must be between 0 and 1, so that both stores are used")

sys.stdout.reconfigure(line_buffering=True)
print(f"seed {plan.seed}")
servers.isolate_environment()
# MinIO would keep reading every object in the background.
os.environ["MINIO_SCANNER_SPEED"] = "slowest"
started = time.monotonic()
with servers.minio_url() as url:
    result = asyncio.run(drill(s3_client(url), plan, keep_failure=True))
    print(f"{result.deletes:,} deletes and {sum(result.faults.values())} faults in {time.monotonic() - started:.0f} s")
    for name, count in (*sorted(result.faults.items()), *sorted(result.safety_net.items()), *result.violations.items()):
        print(f"{count:8}  {name}")
    failed = any(result.violations.values())
    print(f"{'FAILED' if failed else 'passed'} with seed {plan.seed}")
sys.exit(failed)
