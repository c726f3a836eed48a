"""Timing, running a peer in its own environment, and printing Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def best_of(work, repeats=5):
    """The shortest of several runs in seconds, after one that warms up, and the last result."""
    result, seconds = work(), []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def run_peer(python, module, arrays, threads=1):
    """Run peers/MODULE.py under another interpreter, with `arrays` as its input file. Returns its result file."""
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder) / "given.npz", Path(folder) / "result.npz"
        np.savez(given, **arrays)
        environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYNEST_QUIET": "1"}
        environment.pop("GOMP_SPINCOUNT", None)  # our setting; a peer gets its own default
        command = [python, "-m", f"peers.{module}", given, result]
        subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True, stdout=subprocess.DEVNULL)
        return dict(np.load(result))


def table(*headings):
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|", flush=True)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def shown(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


_MEASURED = """
import atexit, re, sys
from eventsim.cli import main
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main(sys.argv[1:])
"""


def run_command(command, folder):
    """The seconds and the peak resident bytes of an eventsim command in a new process, on Linux."""
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", _MEASURED, *command.split()], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - start, int(result.stdout.split()[-1]) * 1024
