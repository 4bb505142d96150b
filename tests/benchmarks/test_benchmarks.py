"""Each benchmark checks its own result. Nothing here judges a time."""

import pytest

from benchmarks import headline
from benchmarks.rig import open_rig
from benchmarks.tables import MEASURES, print_tables
from benchmarks.workloads import WORKLOADS


@pytest.mark.timeout(600)
async def test_every_benchmark_runs_at_a_tiny_size(capsys):
    in_the_headline = {*headline.ROWS.keys() & WORKLOADS.keys(), "django", "model_residue"}
    others = {*MEASURES, *WORKLOADS} - in_the_headline - {"encoded"}
    async with open_rig(scale=0.001, timed=False) as rig:
        # The headline runs the peer on both hosts, and the tenfold loads are profiled. One workload adds both on S3.
        failed = await print_tables(rig, ["headline", *others], repeats=1, peer_repeats=0, profiled=False)
        failed += await print_tables(rig, ["encoded"], repeats=1, peer_repeats=1, profiled=True)
    printed = capsys.readouterr()
    assert failed == [], printed.err
    assert all(f"| {workload.name}" in printed.out for workload in WORKLOADS.values())
