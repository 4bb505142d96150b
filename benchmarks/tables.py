"""Which benchmarks there are, and printing their tables."""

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
    residue,
    safety_net,
    scaling,
)
from benchmarks.profile import profile
from benchmarks.workloads import WORKLOADS

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(scaling.tenfold, scaling.model_tenfold, scaling.replicas),
        *(queue_costs.idle, queue_costs.fairness, queue_costs.claims),
        *(host_costs.deletes, host_writes.writes, host_costs.retrieval),
        *(journal_costs.journal, journal_costs.long_journal),
        *(safety_net.undo, safety_net.waiting),
        *(bulk_delete.model_million, residue.model_residue, capture_costs.django, chroma.chroma),
    )
}
HEADLINES = {f"headline:{name}": rows for name, rows in headline.ROWS.items()}
NAMES = ["headline", *HEADLINES, *MEASURES, *WORKLOADS]


async def _compared(rig, workload, repeats, peer_repeats, profiled):
    backlog = await drain.prepare(rig, rig.scaled(workload))
    cells = await comparison.compare(rig, backlog, repeats, peer_repeats)
    yield *cells, await profile(rig, backlog) if profiled else "-"


def _repeated(measure, repeats):
    return lambda rig: measure(rig, repeats)


def _tables(names, repeats, peer_repeats, profiled):
    """Each table's header, and by name the functions that take the rig and yield its rows."""
    headlines = {
        name: _repeated(each, repeats or 1) for name, each in HEADLINES.items() if {name, "headline"} & set(names)
    }
    repeats = repeats or 3
    measures = {name: _repeated(each, repeats) for name, each in MEASURES.items() if name in names}
    drains = {
        name: partial(_compared, workload=each, repeats=repeats, peer_repeats=peer_repeats, profiled=profiled)
        for name, each in WORKLOADS.items()
        if name in names
    }
    yield headline.HEADER, headlines
    yield ("Measure", "Result"), measures
    yield (*comparison.HEADER, "Profile"), drains


async def print_tables(rig, names, repeats, peer_repeats, profiled):
    """Returns the names that failed. One failure does not cost the others their hour."""
    failed = []
    for header, sources in _tables(names, repeats, peer_repeats, profiled):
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
