"""`dying.py N COMMAND...` is `hushring COMMAND...`, killed at the Nth step of its writes."""

import itertools
import os
import signal
import sys

from engine.cli import main

fatal, steps = int(sys.argv.pop(1)), itertools.count(1)


def mortal(call):
    def step(*args, **options):
        if next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*args, **options)

    return step


os.fsync, os.replace, os.unlink = map(mortal, (os.fsync, os.replace, os.unlink))
main()
