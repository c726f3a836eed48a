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
