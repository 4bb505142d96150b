"""A model's part in a replica."""

import math

from reconciler.engine.loops.runner import Loop
from reconciler.engine.worker import Worker
from reconciler.hosts.model.lookout import Lookout
from reconciler.hosts.model.scans import Scans
from reconciler.hosts.model.schema_watch import SchemaWatch


class ModelChores:
    def __init__(self, worker: Worker) -> None:
        self._scans = Scans(worker.queue)
        self._schema = SchemaWatch(worker.queue, worker.metrics)
        self._lookout = Lookout(worker.queue, worker.stores)

    def loops(self) -> list[Loop]:
        return [
            Loop("mentions", self._scans.one_pass, math.inf),
            Loop("schema", self._schema.one_pass, math.inf),
            Loop("lookout", self._lookout.one_pass, math.inf),
        ]

    async def catch_up(self) -> None:
        while await self._schema.one_pass() == 0:
            pass

    async def unblock(self) -> bool:
        await self._lookout.finish()
        return await self._scans.finish_one()

    async def after_claim(self, gated: bool) -> None:
        """A model admits every replica."""
