import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP runtime for its settings")
@pytest.mark.parametrize(("given", "spins"), [({}, "2000"), ({"OMP_WAIT_POLICY": "passive"}, "0")])
def test_idle_threads_soon_give_up_their_core_unless_the_user_has_chosen(given, spins):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import eventsim, torch"]
    result = subprocess.run(
        command, env=inherited | given | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in result.stderr


FORKING = """
import multiprocessing, eventsim as es
spikes = es.generate.moving_shapes(100, seed=0)
def score(seed):
    return es.ELL([256], max_epochs=1, random_state=seed).fit(spikes).decision_function(spikes).sum()
expected = score(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map(score, [0]) == [expected]
"""

THREADING = """
from concurrent.futures import ThreadPoolExecutor
import eventsim as es
spikes = es.generate.moving_shapes(100, seed=0)
ell = es.ELL([256], max_epochs=1, random_state=0).fit(spikes)
with ThreadPoolExecutor(2) as pool:
    assert len({scores.sum() for scores in pool.map(ell.decision_function, [spikes] * 40)}) == 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("script", "layer"), [(FORKING, "default"), (THREADING, "workqueue")], ids=["fork", "threads"])
def test_processes_neither_hang_nor_abort(script, layer):
    environment = os.environ | {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=200)
    assert result.returncode == 0, result.stderr
