"""Starts modules as forks of one process that has already imported the product, which is most of a command's time.

Each is still a process of its own, with its own environment, standard streams and exit code.
"""

import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import botocore.session

_TIMEOUT_SECONDS = 150


class Fork:
    """`python -m MODULE ARGUMENTS`, with as much of Popen as the tests use."""

    def __init__(self, module, arguments, environment, streams):
        self.returncode = None
        self._replies, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_server()[0], [b"."], [each.fileno() for each in (theirs, *streams)])
        self._replies.sendall(json.dumps([module, list(map(str, arguments)), environment, os.getcwd()]).encode())
        self._replies.shutdown(socket.SHUT_WR)
        self.pid = self._reply()

    def wait(self, seconds=None):
        """None if it is still running."""
        if self.returncode is None:
            replies = select.poll()
            replies.register(self._replies, select.POLLIN)
            if replies.poll(seconds and 1000 * seconds):
                self.returncode = self._reply()
                self._replies.close()
        return self.returncode

    def poll(self):
        return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _reply(self):
        return int(self._replies.recv(16, socket.MSG_WAITALL))


def run(module, arguments, environment, stdin=b""):
    """Returns the exit code, standard output and standard error."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        process = Fork(module, arguments, environment, (given, out, err))
        if process.wait(_TIMEOUT_SECONDS) is None:
            process.kill()
        return process.wait(), os.pread(out.fileno(), 1 << 28, 0), os.pread(err.fileno(), 1 << 28, 0)


def share_sdk_models():
    """Or each client of S3 would find and parse the SDK's description of it again."""
    botocore.session.create_loader = functools.cache(botocore.session.create_loader)
    botocore.session.get_session().create_client(
        "s3", "us-east-1", endpoint_url="http://127.0.0.1:1", aws_access_key_id="none", aws_secret_access_key="none"
    )


@functools.cache
def _server():
    """It ends when this process does, because its standard input then closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL)


def _serve():
    """Returns the module's name in each command's process, with everything in place."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            reply = socket.socket(fileno=descriptors[0])
            module, arguments, environment, folder = json.load(reply.makefile())
            if command := os.fork():
                with suppress(OSError):
                    reply.sendall(b"%16d" % command)
                    reply.sendall(b"%16d" % os.waitstatus_to_exitcode(os.waitpid(command, 0)[1]))
                os._exit(0)
            for number, descriptor in enumerate(descriptors[1:]):
                os.dup2(descriptor, number)
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(folder)
            sys.argv[1:] = arguments
            return module
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()


if __name__ == "__main__":
    import faulthandler
    import gc
    import importlib
    import runpy

    import anyio

    sys.path.insert(0, os.getcwd())
    for name in ("cli.app", "daemon", "stores.local.kind", "stores.s3.kind"):
        importlib.import_module(f"reconciler.{name}")
    faulthandler.enable()
    share_sdk_models()
    # The first run imports the event loop's backend.
    anyio.run(anyio.sleep, 0)
    gc.freeze()
    runpy.run_module(_serve(), run_name="__main__", alter_sys=True)
