import pytest

from eventsim.data.outofcore import spool


@pytest.fixture(params=["in memory", "spilled"])
def any_size(request, monkeypatch):
    """Run a test as it is, and again with limits so small that its few events span blocks and go to disk."""
    if request.param == "spilled":
        monkeypatch.setattr(spool, "BLOCK_EVENTS", 7)
        monkeypatch.setattr(spool, "HELD_EVENTS", 3)
