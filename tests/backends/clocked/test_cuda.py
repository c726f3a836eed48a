"""CUDA against the CPU in float64. These skip without a GPU."""

import numpy as np
import pytest
import torch
from cases import random_network, random_spikes
from sklearn import clone

import eventsim as es
from eventsim.backends.clocked import backend, synapses

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("ignore::eventsim.RoundingWarning"),
]


@pytest.fixture
def replays(monkeypatch):
    """Grows by one for each graph that is replayed."""
    torch.compiler.reset()
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(replay(graph)))
    return calls


@pytest.mark.parametrize("seed", range(12))
def test_simulation(seed, replays, monkeypatch):
    monkeypatch.setitem(backend._STEP_VALUES, True, 1)  # batches of 16, and a last smaller one
    monkeypatch.setattr(synapses, "_LARGEST_DENSE", seed % 2 * 2**26)
    rng = np.random.default_rng(seed)
    network, spikes = random_network(rng), random_spikes(rng, n_samples=53, graded=True)
    options = {
        "dt": 0.25,
        "dtype": "float64",
        "record": list(network.populations),
        "record_times": np.arange(0, 100, 3),
    }
    cpu, cuda = (es.simulate(network, spikes, "clocked", device=device, **options) for device in ("cpu", "cuda"))
    assert dict(cpu) == dict(cuda)
    for name in cpu:
        np.testing.assert_allclose(cuda.voltages[name].values, cpu.voltages[name].values, atol=1e-9)
    assert replays


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("hidden", ["32-16", "4C3-P2-16"])
@pytest.mark.parametrize("rule", ["ELL", "FELL", "BELL"])
def test_training_with_a_last_smaller_batch_and_a_changing_rate(rule, hidden, static, replays):
    spikes = es.generate.moving_shapes(70, seed=0)
    data = spikes.unit_counts().reshape(-1, 2, 16, 16) / 4 if static else spikes
    options = {"rule": rule, "bias": True, "batch_size": 20, "max_epochs": 4, "milestones": [2], "dtype": "float64"}
    cpu = es.ELL(hidden, learning_rate=4e-3, device="cpu", random_state=0, **options).fit(data, spikes.labels)
    cuda = clone(cpu).set_params(device="cuda").fit(data, spikes.labels)
    assert len(replays) == 4 * 4 - 2
    for ours, theirs in zip(cuda.blocks_.parameters(), cpu.blocks_.parameters(), strict=True):
        np.testing.assert_allclose(ours.cpu(), theirs, atol=1e-7)
    assert cuda.predict(data).tolist() == cpu.predict(data).tolist()


def test_a_block_never_waits_for_the_host():
    block, x = es.Block(64, 32, 4).cuda(), torch.rand(10, 8, 64, device="cuda")
    labels = torch.arange(8, device="cuda") % 4
    block(x, labels)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert block(x, labels).shape == (10, 8, 32)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_peak_readout_on_the_default_device():
    spikes = es.generate.moving_shapes(30, seed=0)
    tempotron = es.Tempotron(max_epochs=3, random_state=0).fit(spikes)
    cuda, cpu = (es.simulate(tempotron, spikes, "clocked", dt=0.5, dtype="float64", device=d) for d in (None, "cpu"))
    assert cuda.settings["device"].startswith("cuda")
    np.testing.assert_allclose(cuda.scores, cpu.scores, atol=1e-9)
