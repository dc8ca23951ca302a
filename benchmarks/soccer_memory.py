"""The peak memory and the CPU time of a command, with the engine's processes.

python benchmarks/soccer_memory.py soccer play
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil


def peak_memory(command):
    """Run it, and give the GB that it and its children held at most. Shared pages count twice."""
    process, peak = psutil.Popen(command), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e9


if __name__ == "__main__":
    peak, spent = peak_memory(sys.argv[1:]), os.times()
    print(f"{peak:.2f} GB, {spent.children_user + spent.children_system:.0f} s of CPU time")
