"""Real `reconciler` processes."""

import asyncio
import inspect
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.support import launcher

COMMAND = (sys.executable, "-m", "reconciler")


async def until(condition, seconds=60):
    """Polls a plain or async function, and returns its first true result."""
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if inspect.isawaitable(result):
            result = await result
        if result:
            return result
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)


def environment(settings):
    """Lower-case names are our settings; upper-case ones are passed as they are. None leaves one out."""
    names = {name if name.isupper() else f"RECONCILER_{name.upper()}": v for name, v in settings.items()}
    return {name: str(value) for name, value in (os.environ | names).items() if value is not None}


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def _can_fork(settings):
    """Any other variable than our own may matter while Python starts."""
    return not any(name.isupper() for name in settings)


async def run_command(*arguments, stdin="", **settings):
    if _can_fork(settings):
        code, *output = await asyncio.to_thread(
            launcher.run, "reconciler", arguments, environment(settings), stdin.encode()
        )
        return Finished(code, *(each.decode() for each in output))
    done = await asyncio.to_thread(
        subprocess.run,
        [*COMMAND, *map(str, arguments)],
        env=environment(settings),
        input=stdin.encode(),
        capture_output=True,
        timeout=150,
    )
    return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())


class Daemon:
    def __init__(self, settings, command=None):
        """Without a command it is a fork of `reconciler run`, whose figures for memory are too low."""
        self._output = output = tempfile.TemporaryFile()  # noqa: SIM115
        variables = environment({"http_port": 0} | settings)
        if not command and _can_fork(settings):
            with open(os.devnull) as nothing:
                self.process = launcher.Fork("reconciler", ["run"], variables, (nothing, output, output))
        else:
            self.process = subprocess.Popen(command or (*COMMAND, "run"), env=variables, stdout=output, stderr=output)

    @property
    def output(self):
        """Standard output and standard error."""
        return os.pread(self._output.fileno(), 1 << 26, 0).decode()

    def lines(self, event=None):
        parsed = (json.loads(line) for line in self.output.split("\n")[:-1] if line.startswith("{"))
        return [line for line in parsed if event in (None, line["event"])]

    async def wait_for(self, event):
        return await until(lambda: self.lines(event))

    def signal(self, number):
        self.process.send_signal(number)

    async def exit_code(self, seconds=30):
        await until(lambda: self.process.poll() is not None, seconds)
        return self.process.returncode

    async def stop(self):
        self.signal(signal.SIGTERM)
        return await self.exit_code()

    async def port(self):
        return (await until(lambda: self.lines("listening")))[0]["port"]

    async def get(self, path):
        url = f"http://127.0.0.1:{await self.port()}{path}"
        async with aiohttp.ClientSession() as session, session.get(url) as reply:
            return reply.status, await reply.text()

    async def answers(self, path, status=200):
        return (await self.get(path))[0] == status

    async def metric(self, name, **labels):
        """The sum of the matching samples."""
        families = text_string_to_metric_families((await self.get("/metrics"))[1])
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        print(self.output[-4000:])
        self._output.close()
