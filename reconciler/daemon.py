"""Wiring, signals and shutdown."""

import math
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskStatus

from reconciler.engine.backlog import describe_waits
from reconciler.engine.loops.claim import Claims
from reconciler.engine.loops.metrics import take_snapshot
from reconciler.engine.loops.ownership import OwnerWatch
from reconciler.engine.loops.probe import Probe
from reconciler.engine.loops.recheck import recheck, recheck_all
from reconciler.engine.loops.recovery import recover
from reconciler.engine.loops.retention import retain
from reconciler.engine.loops.runner import Pass, Runner
from reconciler.engine.queue import Queue, open_queue
from reconciler.engine.trust import StoredTrust
from reconciler.engine.worker import Worker
from reconciler.errors import ReconcilerError, UsageError
from reconciler.hosts import registry
from reconciler.hosts.protocol import Chores
from reconciler.journal.location import Location, open_location
from reconciler.journal.owners import all_owners
from reconciler.ownership.owner import JOURNAL
from reconciler.postgres.connection import DatabaseError, explain
from reconciler.setting_names import ANY_STORE
from reconciler.settings import Settings
from reconciler.stores.stores import open_stores
from reconciler.telemetry.health import Health
from reconciler.telemetry.http import serve
from reconciler.telemetry.logs import describe, log
from reconciler.telemetry.metrics import Metrics

_RELEASE_SECONDS = 3
_SNAPSHOT_SECONDS = 2
_SIGNALS = (signal.SIGTERM, signal.SIGINT)


async def run(settings: Settings, *, once: bool, handle_signals: bool = True) -> None:
    if not settings.dsn and not any(name.startswith("PG") for name in os.environ) and not settings.stores:
        raise UsageError(f"nothing is configured: set RECONCILER_DATABASE_URL, and for a store {ANY_STORE}")
    metrics = Metrics()
    # No pass makes more than a few calls, each with one of these limits.
    health = Health(3 * (settings.database_timeout_seconds + settings.storage_timeout_seconds))
    runner = Runner(anyio.Event(), health, metrics)
    try:
        async with AsyncExitStack() as stack:
            if handle_signals:
                await stack.enter_async_context(_stopping_on_signal(runner))
            queue = await stack.enter_async_context(open_queue(settings, health))
            stores = await stack.enter_async_context(open_stores(settings, metrics, StoredTrust(settings)))
            location = await stack.enter_async_context(open_location(settings))
            owners = all_owners(stores.every, location, queue.ownership)
            log.info(
                "started",
                stores=list(stores.every),
                **({"event_types": list(settings.event_types)} if "event_types" in settings.model_fields_set else {}),
                **({} if once else await _what_waits(queue)),
            )
            if not once:
                await stack.enter_async_context(serve(settings.http_host, settings.http_port, metrics, health))
            worker = Worker(settings, queue, stores, owners, metrics, once)
            await _until_stopped(partial(_once if once else _forever, worker, runner, location), runner, queue)
            waits = await _what_waits(queue) if once and not runner.stop.is_set() else {}
    except ExceptionGroup as group:
        error: Exception = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__
    log.info("stopped", **waits)


async def _what_waits(queue: Queue) -> dict[str, object]:
    """For a log line, which does not wait long for a database that is down."""
    with anyio.move_on_after(_SNAPSHOT_SECONDS), suppress(DatabaseError):
        backlog, _ = await queue.snapshot()
        return describe_waits(backlog)
    return {"remedy": "`reconciler status` says what waits, and `reconciler policy set --grace` changes for how long"}


async def _meet_host(worker: Worker, journal: Location | None) -> Chores:
    host = registry.HOSTS[await worker.queue.host_name()]
    registry.require_event_types(host, worker.settings)
    await host.require_stores(worker)
    worker.metrics.expect(host.terms.event_types, host.terms.reasons, host.terms.metrics)
    return host.chores(worker, journal)


async def _forever(worker: Worker, runner: Runner, journal: Location | None) -> None:
    async def start() -> float:
        tasks.start_soon(_loops, worker, runner, await _meet_host(worker, journal))
        return math.inf

    async with anyio.create_task_group() as tasks:
        # The database may be down, which is what the first claim would have found.
        await runner.repeat("claim", start)


async def _loops(worker: Worker, runner: Runner, chores: Chores) -> None:
    queue, metrics, stores = worker.queue, worker.metrics, worker.stores
    async with anyio.create_task_group() as tasks:
        passes: dict[str, Pass] = {
            "claim": Claims(worker, tasks, runner.health, chores.after_claim).one_pass,
            "recovery": partial(recover, queue, metrics),
            "retention": partial(retain, queue, metrics),
            "recheck": partial(recheck, queue),
            "metrics": partial(take_snapshot, worker),
            **{f"probe_{name}": Probe(stores, worker.owners[name], queue).one_pass for name in stores.every},
            **{f"owner_{name}": OwnerWatch(worker.owners[name], queue).one_pass for name in stores.every},
            **stores.chores(queue.wake),
        }
        for name, one_pass in passes.items():
            tasks.start_soon(runner.repeat, name, one_pass)
        for loop in chores.loops():
            tasks.start_soon(runner.repeat, *loop)


async def _once(worker: Worker, runner: Runner, journal: Location | None) -> None:
    async def exhaust(one_pass: Pass) -> None:
        while not runner.stop.is_set() and await one_pass() == 0:
            pass

    async def work_off(claims: Claims) -> None:
        await exhaust(claims.one_pass)
        while not runner.stop.is_set() and not claims.failure and await chores.unblock():
            await exhaust(claims.one_pass)

    chores = await _meet_host(worker, journal)
    await chores.catch_up()
    await exhaust(partial(recover, worker.queue, worker.metrics))
    async with anyio.create_task_group() as batches:
        # Beside the batches, so that a store that hangs holds up no other.
        for one_pass in worker.stores.chores(worker.queue.wake).values():
            batches.start_soon(exhaust, one_pass)
        for name in worker.stores.every:
            batches.start_soon(OwnerWatch(worker.owners[name], worker.queue).check)
        claims = Claims(worker, batches, runner.health, chores.after_claim)
        try:
            await work_off(claims)
            if not runner.stop.is_set() and not claims.failure:
                await recheck_all(worker.queue)
                await work_off(claims)
        except ReconcilerError as error:
            # The batches in flight still get to finish.
            claims.failure = error
    if claims.failure:
        raise claims.failure
    # The run may have shown a store to be ours, and the journal's marker names the stores.
    for owner in worker.owners.values():
        if owner.unmarked or owner.name == JOURNAL:
            await OwnerWatch(owner, worker.queue).check()
    if worker.purges_fail:
        raise ReconcilerError(explain("KL503"))
    await exhaust(partial(retain, worker.queue, worker.metrics))


async def _until_stopped(work: Callable[[], Awaitable[None]], runner: Runner, queue: Queue) -> None:
    """After a stop, work in flight gets its time to finish. Whatever is then still held is released."""

    async def cut_off(scope: anyio.CancelScope) -> None:
        await runner.stop.wait()
        await anyio.sleep(queue.settings.shutdown_seconds)
        scope.cancel()

    try:
        async with anyio.create_task_group() as group:
            group.start_soon(cut_off, group.cancel_scope)
            await work()
            group.cancel_scope.cancel()
    finally:
        if runner.stop.is_set():
            await _release(queue)


async def _release(queue: Queue) -> None:
    with anyio.move_on_after(_RELEASE_SECONDS, shield=True):
        try:
            while True:
                released, locked = await queue.release()
                if released:
                    log.info("leases_released", events=released)
                if not locked:
                    return
                await anyio.sleep(0.05)
        except Exception as error:
            # Whatever it was, the leases expire by themselves.
            log.warning("release_failed", **describe(error))
            return
    log.warning("release_failed")


@asynccontextmanager
async def _stopping_on_signal(runner: Runner) -> AsyncIterator[None]:
    async def listen(task_status: TaskStatus[None]) -> None:
        try:
            with anyio.open_signal_receiver(*_SIGNALS) as signals:
                task_status.started()
                async for number in signals:
                    log.info("stopping", signal=number.name)
                    runner.health.stopping = True
                    runner.stop.set()
        finally:
            # The process is about to exit, and a late signal must not change its exit code.
            for number in _SIGNALS:
                signal.signal(number, signal.SIG_IGN)

    async with anyio.create_task_group() as group:
        await group.start(listen)
        yield
        group.cancel_scope.cancel()
