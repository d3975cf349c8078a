"""Prints a command's seconds and peak GB. It is a script, since a child inherits its parent's peak."""

import resource
import subprocess
import sys
import time


def peak_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    print(time.perf_counter() - start, peak_bytes(resource.RUSAGE_CHILDREN) / 1e9)
    sys.exit(status)
