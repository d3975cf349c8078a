"""A program that runs a spec in forked children, to kill, interrupt or race them.

Forking spares each child the seconds that importing takes, so the signals land in real work. Run it with
`warm-python`.
"""

import os
import random
import signal
import sys
import time

import awe_spec.api.running
from awe_spec.cli.main import main
from awe_spec.runtime import executor


def start(spec: str) -> int:
    if child := os.fork():
        return child
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["awe-spec", "run", spec, "--device", "cpu"]
    return main()  # it exits


def status_of(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def wait_for_new_task(child: int, count: int) -> None:
    """Until the child has stored another task, or has ended."""
    while stored_tasks() == count and not os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        time.sleep(0.02)


def stored_tasks() -> int:
    folder = awe_spec.Workspace().tasks
    return sum(name.endswith(".json") for name in os.listdir(folder)) if folder.is_dir() else 0


def kill(spec: str) -> list[int]:
    executor.SNAPSHOT_SECONDS = 0.02
    moments, statuses = random.Random(0), []
    for attempt in range(20):
        count, child = stored_tasks(), start(spec)
        # Some die while starting. The rest first get somewhere, however slow the machine is.
        if attempt % 4:
            wait_for_new_task(child, count)
        time.sleep(moments.uniform(0, 0.15 if attempt % 4 else 1.0))
        os.kill(child, signal.SIGKILL)
        statuses.append(status_of(child))
    return [*statuses, status_of(start(spec))]


def interrupt(spec: str) -> list[int]:
    wait_for_new_task(child := start(spec), 0)
    time.sleep(1.5)
    os.kill(child, signal.SIGINT)
    return [status_of(child)]


def race(spec: str) -> list[int]:
    return [status_of(child) for child in [start(spec), start(spec)]]


if __name__ == "__main__":
    awe_spec.load_spec(sys.argv[2])  # which imports the methods, once for all the children
    print("statuses:", *{"kill": kill, "interrupt": interrupt, "race": race}[sys.argv[1]](sys.argv[2]))
