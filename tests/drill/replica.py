"""A daemon whose log outlives it."""

import asyncio
import os
import signal
import time

from tests.support.launcher import Fork
from tests.support.process import environment

_PATIENCE_SECONDS = 60


class Replica:
    def __init__(self, settings, log):
        self.log = log
        variables = environment(settings | {"http_port": 0})
        with open(os.devnull) as nothing, open(log, "wb") as output:
            self.process = Fork("reconciler", ["run"], variables, (nothing, output, output))

    def signal(self, number):
        self.process.send_signal(number)

    async def kill(self):
        """Like stop(), it returns what was wrong with the exit, if anything was."""
        self.signal(signal.SIGKILL)
        return await self._exit(-signal.SIGKILL)

    async def stop(self):
        self.signal(signal.SIGCONT)
        if not await self._within_patience(lambda: self._has_ended() or self._has_logged("started")):
            return await self._abort("did not start")
        self.signal(signal.SIGTERM)
        return await self._exit(0)

    def close(self):
        self.process.kill()
        self.process.wait()

    async def _exit(self, expected):
        if not await self._within_patience(self._has_ended):
            return await self._abort("did not exit")
        code = self.process.returncode
        # One that stopped by itself may have done so with 0.
        if code != expected or (code == 0 and not self._has_logged("stopping")):
            return self._complaint(f"exited with {code} where {expected} was asked for")
        return None

    async def _abort(self, what):
        """The signal makes it log the stack of each thread."""
        self.signal(signal.SIGABRT)
        await self._within_patience(self._has_ended)
        self.close()
        return self._complaint(f"{what} within {_PATIENCE_SECONDS} s")

    def _complaint(self, what):
        return f"{self.log.name} {what}:\n{self.log.read_text(errors='replace')[-4000:]}"

    def _has_ended(self):
        return self.process.poll() is not None

    def _has_logged(self, event):
        return f'"{event}"'.encode() in self.log.read_bytes()

    async def _within_patience(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (met := condition()) and time.monotonic() < deadline:
            await asyncio.sleep(0.03)
        return met
