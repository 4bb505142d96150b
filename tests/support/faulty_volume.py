"""Runs the daemon on a volume that fails on demand: python -m tests.support.faulty_volume FAULT_FILE

While FAULT_FILE holds `hang`, or an errno's name, every unlink in the process hangs or fails that way; a file
name after it limits that to one file. Real hung or read-only mounts need privileges that tests do not have, so
an audit hook stands in for the kernel.
"""

import errno
import os
import sys
import time
from pathlib import Path

from reconciler.cli import main

fault_file = Path(sys.argv.pop())


def hook(event, arguments):
    while event == "os.remove" and (fault := fault_file.read_text()):
        fault, _, name = fault.partition(" ")
        if name not in os.fsdecode(arguments[0]):
            return
        if fault != "hang":
            raise OSError(getattr(errno, fault), os.strerror(getattr(errno, fault)))
        time.sleep(0.05)


sys.addaudithook(hook)
sys.argv[1:] = ["run"]
main()
