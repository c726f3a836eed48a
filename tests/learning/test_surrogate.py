"""Gradients on a clock: against a plain loop under autograd, and where no neuron fires against finite differences."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from cases import random_network, random_spikes
from scipy import sparse

import eventsim as es
from eventsim.learning.surrogate.neurons import WIDTH

pytestmark = pytest.mark.filterwarnings("ignore::eventsim.RoundingWarning")


def two_layers(rng, cell, kind="dense", out=None, rule="mean", scale=1.0, **options):
    def link(source, target, shape, mean, **more):
        weights = scale * rng.normal(mean, 0.3, shape)
        weights = sparse.csr_array(weights * (rng.random(shape) < 0.7)) if kind == "sparse" else weights
        return es.Connection(source, target, weights, rng.integers(1, 4, shape) if kind == "delays" else 2.0, **more)

    links = [link("input", "h", (6, 7), 0.3, **options), link("h", "h", (7, 7), -0.1, **options)]
    populations = {"h": es.Population(7, cell), "out": es.Population(3, out or es.LI())}
    return es.Network(6, populations, [*links, link("h", "out", (7, 3), 0.3)], es.Readout("out", rule=rule))


@pytest.mark.parametrize("seed", range(12))
def test_the_forward_pass_is_that_of_simulate(layout, seed):
    rng = np.random.default_rng(seed)
    network, spikes = random_network(rng), random_spikes(rng, n_samples=3, n_events=20, duration=40.0)
    settings = {"dt": 0.5, "weight_bits": [None, 4][seed % 2], "dtype": ["float32", "float64"][seed % 3 > 0]}
    model = es.Trainable(network, **settings, learn=["weights", "drive"])
    result, log = model(spikes), es.simulate(network, spikes, "clocked", **settings)
    assert all(result.log[name] == log[name] for name in log)
    np.testing.assert_array_equal(result.scores.detach().cpu(), log.scores)
    (result.scores.sum() + sum(each.sum() for each in result.counts.values())).backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)


def by_autograd(network, spikes):
    """The hidden counts and the mean output of `two_layers`, in steps of 1 ms, and the weights as leaves."""
    frames = torch.tensor(es.to_dense(spikes, 1.0)).double().transpose(0, 1)
    weights = [torch.tensor(c.dense(), requires_grad=True) for c in network.connections]
    sent = {"input": list(frames), "h": []}

    def arriving(target, k):
        return sum(
            sent[c.source][k - lag] @ (w * torch.tensor(np.broadcast_to(c.delay, c.shape) == lag))
            for c, w in zip(network.connections, weights, strict=True)
            for lag in range(1, min(k, 3) + 1)
            if c.target == target
        )

    def moved(cell, v, i):
        return v * math.exp(-1 / cell.tau_m) + i * float(cell.kernel(1.0)), i * math.exp(-1 / cell.tau_s)

    cell, out = (population.cell for population in network.populations.values())
    v, i, raised, wait = torch.zeros(4, len(spikes), 7).double()
    u = j = total = torch.zeros(len(spikes), 3).double()
    for k in range(len(frames)):
        (v, i), (u, j), raised = moved(cell, v, i), moved(out, u, j), raised * math.exp(-1 / 30)
        v = v * (wait <= 0) if cell.reset == 0 else v
        i, j, wait, margin = i + arriving("h", k), j + arriving("out", k), wait - 1, v - 1 - raised
        smooth = torch.atan(margin / WIDTH) / math.pi
        fired = ((margin >= 0) + smooth - smooth.detach()) * (wait <= 0)
        v = v * (1 - fired.detach()) if cell.reset == 0 else v - fired
        raised, wait = raised + 0.2 * fired * len(cell.adaptation), wait.where(fired < 0.5, cell.refractory)
        sent["h"].append(fired)
        total = total + u
    return sum(sent["h"]), total / len(frames), weights


@pytest.mark.parametrize("kind", ["dense", "delays", "sparse"])
@pytest.mark.parametrize(
    "cell", [es.LIF(), es.LIF(reset=0.0, refractory=3.0), es.LIF(refractory=2.0, adaptation=es.Adaptation(30.0, 0.2))]
)
def test_against_a_plain_loop(layout, cell, kind):
    rng = np.random.default_rng(0)
    network, spikes = two_layers(rng, cell, kind), random_spikes(rng, n_samples=3, n_events=15, duration=40.0)
    result = (model := es.Trainable(network, dt=1.0))(spikes)
    counts, scores, weights = by_autograd(network, spikes)
    assert counts.sum() > 20
    for own, its in [(result.counts["h"], result.scores), (counts, scores)]:
        ((own**2).sum() + its.sin().sum()).backward()
    for c, ours, theirs in zip(network.connections, model.weights, weights, strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad[c.dense() != 0].view_as(ours), rtol=1e-8, atol=1e-10)


def assert_like_differences(model, loss, rng):
    loss(model).backward()
    for parameter in (each for each in model.parameters() if each.requires_grad):
        direction, start, ends = torch.tensor(rng.normal(size=parameter.shape)), parameter.detach().clone(), []
        for sign in (1, -1, 0):
            parameter.data = start + sign * 1e-6 * direction
            ends.append(loss(model).item())
        assert (parameter.grad * direction).sum().item() == pytest.approx((ends[0] - ends[1]) / 2e-6, 1e-4, 1e-7)
        assert parameter.grad.any()


@pytest.mark.parametrize("rule", ["mean", "last", "peak"])
@pytest.mark.parametrize("kind", ["jumps", "leads", "rise", "convolution", "equations"])
def test_voltages_against_finite_differences(layout, kind, rule):
    rng, learn, options = np.random.default_rng(0), ["tau_m", "drive"], {}
    weights, cell = rng.normal(0.3, 0.3, (6, 4)), es.LI(np.linspace(5, 20, 4), 3.0, rest=-0.5)
    if kind == "equations":
        cell, learn, options = es.neurons.adex(), ["c", "tau_e", "a"], {"onto": "g_e"}
    elif kind == "convolution":
        weights = es.Convolution(rng.normal(0.3, 0.3, (2, 1, 2, 2)), (1, 2, 3))
    else:
        learn += ["tau_s"] * (kind != "jumps")
        options = {"jumps": {"tau_s": 0.0}, "leads": {}, "rise": {"tau_rise": 2.0}}[kind]
    population = es.Population(4, cell, current_leads=kind == "leads")
    link = es.Connection("input", "out", weights, 1.0, **options)
    network = es.Network(6, {"out": population}, [link], es.Readout("out", rule=rule))
    spikes = random_spikes(rng, n_samples=2, n_events=8, duration=15.0).replace(durations=[15.0, 20.0])
    record = {"out": [0, 3, 3, "v", "w" if kind == "equations" else "i"]}

    def loss(model):
        result = model(spikes, record=record, record_times=[3.0, 3.2, 9.0, 17.0])
        return result.scores.sin().sum() + sum(each.nan_to_num().cos().sum() for each in result.traces["out"].values())

    assert_like_differences(es.Trainable(network, dt=1.0, learn=["weights", *learn]), loss, rng)


def test_a_neuron_from_equations_gets_the_gradient_of_the_same_lif():
    rng, gradients = np.random.default_rng(0), []
    spikes = random_spikes(rng, n_samples=3, n_events=15, duration=40.0)
    written = es.Neuron("dv/dt = -v / tau_m", "v >= 1", "v = 0", 2.0, ["v"], {"tau_m": 20.0})
    for cell in (es.LIF(tau_s=0.0, reset=0.0, refractory=2.0), written):
        model = es.Trainable(two_layers(np.random.default_rng(1), cell), dt=1.0, learn=["weights", "tau_m"])
        (model(spikes).scores ** 2).sum().backward()
        gradients.append([each.grad for each in model.parameters() if each.requires_grad])
    for ours, theirs in zip(*gradients, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.parametrize("target", [{}, {"weight_bits": 3}, {"chip": "loihi"}, {"chip": "xylo", "weight_bits": 4}])
@pytest.mark.parametrize("learn", ["weights", "threshold", "drive"])
def test_spike_counts_can_be_learned(target, learn):
    rng = np.random.default_rng(0)
    spikes = random_spikes(rng, n_samples=4, n_events=15, duration=30.0)
    model = es.Trainable(two_layers(rng, es.LIF(10.0, 2.0, reset=0.0)), dt=1.0, learn=[learn], **target)
    optimiser, counts = torch.optim.Adam(model.parameters(), 0.08), []
    for _ in range(8):
        optimiser.zero_grad()
        counts.append(model(spikes).counts["h"].sum())
        (-counts[-1]).backward()
        optimiser.step()
    assert counts[-1] > 1.1 * counts[0]
    assert copy.deepcopy(model)(spikes).log["h"] == es.simulate(model.network(), spikes, **target)["h"]


@pytest.mark.parametrize("rule", ["first_spike", "count"])
def test_a_stronger_synapse_fires_sooner_by_about_the_exact_gradient(rule):
    link = es.Connection("input", "out", [[3.0]])
    network = es.Network(1, {"out": es.Population(1, es.LIF(reset="shunt"))}, [link], es.Readout("out", rule=rule))
    spikes, found = es.Spikes.from_samples([([1.0], [0])], duration=20.0), []
    for model in (es.Trainable(network), es.Trainable(network, dt=0.05)):
        result = model(spikes)
        (result.times["out"] if rule == "count" else -result.scores).sum().backward()
        found.append(model.weights[0].grad.item())
    assert 0.2 < found[1] / found[0] < 1.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learn": ["tau_m"]}, "give a step"),
        ({"weight_bits": 4}, "give a step"),
        ({"dt": 1.0, "delays": True}, "whole steps"),
        ({"dt": 1.0, "learn": ["treshold"]}, "can learn only weights, tau_m"),
        ({"dt": -1.0}, "dt"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, message):
    with pytest.raises(es.EventsimError, match=message):
        es.Trainable(two_layers(np.random.default_rng(0), es.LIF()), **options)


def test_exact_counts_have_no_gradient_and_plastic_networks_none_at_all():
    rng = np.random.default_rng(0)
    network = two_layers(rng, es.LIF())
    with pytest.raises(es.EventsimError, match="no exact gradient"):
        es.Trainable(network)(random_spikes(rng)).counts["h"].sum().backward()
    plastic = [replace(c, plasticity=es.synapses.short_term()) for c in network.connections]
    with pytest.raises(es.EventsimError, match="plastic"):
        es.Trainable(network.replace(connections=plastic), dt=1.0)
