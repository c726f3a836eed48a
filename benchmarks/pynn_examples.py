"""PyNN's own examples, unchanged, on eventsim and on NEST. Each is the best of three processes.

pip download --no-deps --no-binary PyNN PyNN==0.13.0 && tar xf pynn-0.13.0.tar.gz
python benchmarks/pynn_examples.py pynn-0.13.0/examples --peers PYTHON_WITH_PYNN_AND_NEST
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import row, shown, table

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("examples", type=Path)
parser.add_argument("--peers", help="an interpreter that has PyNN and nest-simulator")
arguments = parser.parse_args()


def run(python, simulator, script, *more):
    """The seconds of the process, and the script's own figures for building, running and the excitatory rate."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "Results").mkdir()
        command, start = [python, (arguments.examples / script).resolve(), simulator, *more], time.perf_counter()
        text = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    names = "Build time", "Simulation time", "Excitatory rate"
    return time.perf_counter() - start, *(float(re.search(rf"{name} *: (\S+)", text)[1]) for name in names)


table("Script", "Simulator", "Process", "Build", "Run", "Excitatory rate (Hz)")
for example in ("VAbenchmarks.py CUBA", "VAbenchmarks.py COBA", "brunel.py"):
    for simulator, python in {"eventsim": sys.executable, "nest": arguments.peers}.items():
        if python:
            *seconds, rates = zip(*(run(python, simulator, *example.split()) for _ in range(3)), strict=True)
            row(example, simulator, *(shown(min(each)) for each in seconds), "; ".join(f"{x:.1f}" for x in rates))
