"""Starts commands as forks of one process that has already imported the product, which is most of a command's time.

Each is still a process of its own, with its own environment, standard streams and exit code.
"""

import functools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile

_TIMEOUT_SECONDS = 150


def run(arguments, environment, stdin):
    """Returns the exit code, standard output and standard error."""
    reply, theirs = socket.socketpair()
    with reply, tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        given.write(stdin)
        given.seek(0)
        with theirs:
            socket.send_fds(_server()[0], [b"."], [each.fileno() for each in (theirs, given, out, err)])
        reply.sendall(json.dumps([arguments, environment, os.getcwd()]).encode())
        reply.shutdown(socket.SHUT_WR)
        return int(reply.recv(16)), os.pread(out.fileno(), 1 << 28, 0), os.pread(err.fileno(), 1 << 28, 0)


@functools.cache
def _server():
    """It ends when this process does, because its standard input then closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        return ours, subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, stdout=subprocess.DEVNULL)


def _serve():
    """Returns in each command's process, with everything in place."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            reply = socket.socket(fileno=descriptors[0])
            arguments, environment, folder = json.load(reply.makefile())
            if command := os.fork():
                reply.sendall(str(os.waitstatus_to_exitcode(os.waitpid(command, 0)[1])).encode())
                os._exit(0)
            for number, descriptor in enumerate(descriptors[1:]):
                os.dup2(descriptor, number)
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(folder)
            sys.argv[1:] = arguments
            signal.alarm(_TIMEOUT_SECONDS)
            return
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()


if __name__ == "__main__":
    import gc

    sys.path.insert(0, os.getcwd())
    import reconciler.cli.app
    import reconciler.daemon
    import reconciler.stores.local.kind
    import reconciler.stores.s3.kind

    gc.freeze()
    _serve()
    reconciler.cli.main()
