"""A pytest plugin that runs PyNN's own scenario tests, unchanged, on this back end. See `.ci/run`."""

import sys

import pytest

import eventsim.pynn

sys.modules["pyNN.brian2"] = sys.modules["pyNN.nest"] = eventsim.pynn

ON_A_GRID = {"test_issue512": "it asserts that a current's times are rounded to the time step"}


def pytest_collection_modifyitems(items):
    """Each test that is for Brian2 or NEST runs once."""
    chosen = {}
    for simulator in ("nest", "brian2"):
        chosen |= {item.nodeid.partition("[")[0]: item for item in items if item.name.endswith(f"[{simulator}]")}
    items[:] = chosen.values()
    for item in items:
        if reason := ON_A_GRID.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
