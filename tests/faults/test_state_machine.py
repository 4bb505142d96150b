"""Several owners and the host take turns at the SQL functions, in any order. After every step the guarantees hold."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.drill.model import messages
from tests.faults.machines import conditional
from tests.faults.machines.changing import ChangingMachine
from tests.faults.machines.model import ModelMachine
from tests.faults.machines.nodease import NodeaseMachine
from tests.support import library
from tests.support.databases import new_database
from tests.support.installation import Installation


async def explore(machine, world, examples=60, first=None):
    """`first` takes a machine along a path that chance must not miss."""
    loop = asyncio.get_running_loop()

    def run(call):
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    if first:
        await asyncio.to_thread(lambda: first(machine(world, run)))
    limits = settings(max_examples=examples, stateful_step_count=40)
    await asyncio.to_thread(run_state_machine_as_test, lambda: machine(world, run), settings=limits)


@pytest.mark.slow
async def test_the_guarantees_hold_after_every_step(world):
    await explore(NodeaseMachine, world)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_models_promises_hold_after_every_step(library_world):
    await explore(ModelMachine, library_world)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_they_hold_with_soft_deletes_and_rows_that_only_keep(application):
    await application.install(conditional.MODEL, conditional.TABLES)
    async with Installation(application.dsn, application.root, library.EVENTS) as world:
        await explore(conditional.ConditionalMachine, world, examples=20)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_proofs_stay_true_through_new_and_dropped_partitions_and_a_restore(server_url, empty_database, tmp_path):
    await messages.install(empty_database)

    @asynccontextmanager
    async def new_world():
        async with (
            new_database(server_url, empty_database.rpartition("/")[2]) as dsn,
            Installation(dsn, tmp_path / "uploads", library.EVENTS) as world,
        ):
            yield world

    def restore_and_drop(machine):
        machine.seed()
        machine.seed_partitions()
        machine.application_adds_partition("bob")
        machine.database_is_restored()
        machine.application_drops_partition("ann")
        machine.teardown()

    await explore(ChangingMachine, new_world, examples=8, first=restore_and_drop)
