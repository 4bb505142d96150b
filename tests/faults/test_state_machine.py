"""Several owners and the host take turns at the SQL functions, in any order. After every step the guarantees hold."""

import asyncio

import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.faults.machines.model import ModelMachine
from tests.faults.machines.nodease import NodeaseMachine


async def explore(machine, world):
    loop = asyncio.get_running_loop()

    def run(call):
        return asyncio.run_coroutine_threadsafe(call, loop).result()

    limits = settings(max_examples=60, stateful_step_count=40)
    await asyncio.to_thread(run_state_machine_as_test, lambda: machine(world, run), settings=limits)


@pytest.mark.slow
async def test_the_guarantees_hold_after_every_step(world):
    await explore(NodeaseMachine, world)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_a_models_promises_hold_after_every_step(library_world):
    await explore(ModelMachine, library_world)
