"""Exact gradients against finite differences."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from cases import one_layer, random_network, random_spikes
from scipy import sparse

import eventsim as es


def assert_gradients(network, spikes, rng, least_spikes=0):
    """A random loss of all spike times and scores, along a random direction in each parameter."""
    model = es.Trainable(network, delays=True)
    with torch.no_grad():
        for delay in model.delays:
            delay += torch.tensor(rng.uniform(0.01, 0.02, delay.shape))  # off 0, and off any tie
    names = [name for name, population in network.populations.items() if population.cell.reset_kind != "shunt"]
    run = partial(model, spikes, **{"record": names, "record_times": np.sort(rng.uniform(0, 40, 5))} if names else {})
    result = run()
    of_voltages = {name: torch.tensor(rng.normal(size=each.shape)) for name, each in result.voltages.items()}
    assert sum(map(len, result.times.values())) >= least_spikes
    factors = {name: torch.tensor(rng.normal(size=fired.n_units)) for name, fired in result.log.items()}
    of_scores = torch.tensor(rng.normal(size=result.scores.shape))

    def loss(result):
        timed = (
            torch.sin(t / 10) @ factors[name][result.log[name].units.astype(int)] for name, t in result.times.items()
        )
        recorded = sum((result.voltages[name].nan_to_num() * each).sum() for name, each in of_voltages.items())
        return sum(timed) + recorded + (0 if network.readout.rule == "count" else (of_scores * result.scores).sum())

    loss(result).backward()
    for parameter in model.parameters():
        direction, start = torch.tensor(rng.normal(size=parameter.shape)), parameter.detach().clone()

        def difference(step, parameter=parameter, direction=direction, start=start):
            ends = []
            for sign in (1, -1, 2, -2, 0):
                parameter.data = start + sign * step * direction
                ends.append(loss(run()).item())
            return (8 * (ends[0] - ends[1]) - (ends[2] - ends[3])) / (12 * step)

        # A long step may pass a spike that comes or goes, and a short one magnifies rounding.
        found = pytest.approx((parameter.grad * direction).sum().item(), rel=1e-6, abs=1e-6)
        assert any(difference(step) == found for step in (2e-6, 4e-7, 1e-7))


@pytest.mark.parametrize("seed", range(80))
def test_random_networks(seed):
    rng = np.random.default_rng(seed)
    while True:
        network = random_network(rng)
        try:
            if len(es.Trainable(network).weights):
                break
        except es.EventsimError:
            continue
    assert_gradients(network, random_spikes(rng, n_samples=2, n_events=20, duration=60.0, graded=seed % 3 == 0), rng)


CELLS = {
    "subtract": es.LIF(),
    "subtract, refractory": es.LIF(refractory=3.0),
    "held": es.LIF(reset=-0.2, refractory=2.0),
    "close rates": es.LIF(8.0, 8.2, reset=0.0),
    "fast": es.LIF(0.4, 0.2, reset=0.0, refractory=3.0),
    "adapting": es.LIF(adaptation=[es.Adaptation(30.0, threshold=0.2), es.Adaptation(10.0, drive=-0.05)]),
    "own leaks": es.LIF(np.linspace(10, 30, 19)),
}


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("kind", ["dense", "delays", "sparse"])
@pytest.mark.parametrize("rule", ["mean", "last", "peak", "first_spike"])
def test_a_wide_recurrent_network(cell, kind, rule):
    rng = np.random.default_rng(0)

    def link(source, target, shape, mean, tau_s=None):
        weights = rng.normal(mean, 0.4, shape)
        weights = sparse.csr_array(weights * (rng.random(shape) < 0.7)) if kind == "sparse" else weights
        return es.Connection(source, target, weights, rng.uniform(1, 6, shape) if kind == "delays" else 1.0, tau_s)

    links = [link("input", "h", (6, 19), 0.35), link("input", "h", (6, 19), 0.0, 0.0), link("h", "out", (19, 10), 0.1)]
    links.append(link("h", "h", (19, 19), -0.15, 2.0))
    populations = {"h": es.Population(19, CELLS[cell]), "out": es.Population(10, es.LIF(reset="shunt"))}
    readout = es.Readout("out", list("abcde"), rule, discount=30.0 if rule == "mean" else None)
    spikes = random_spikes(rng, n_samples=2, n_events=10, duration=40.0 if cell != "fast" else 90.0)
    assert_gradients(es.Network(6, populations, links, readout), spikes, rng, least_spikes=10)


@pytest.mark.parametrize("layout", [{"stride": (2, 1), "padding": 1}, {"groups": 2}, {"pool": 2, "padding": 1}])
def test_a_convolution(layout):
    rng = np.random.default_rng(0)
    weights = es.Convolution(rng.normal(0.6, 0.6, (4, 2 // layout.get("groups", 1), 3, 2)), (2, 7, 6), **layout)
    links = [
        es.Connection("input", "map", weights),
        es.Connection("map", "out", rng.normal(size=(weights.shape[1], 2))),
    ]
    network = es.Network(84, {"map": es.Population(weights.shape[1]), "out": es.Population(2, es.LI())}, links)
    assert_gradients(network, es.generate.poisson(2, 84, 20.0, 40.0, rng), rng, least_spikes=10)


def deep_model(**options):
    rng = np.random.default_rng(0)
    links = [
        es.Connection("input", "h", rng.normal(0.02, 0.1, (100, 64))),
        es.Connection("h", "out", rng.normal(0, 0.1, (64, 3)), rng.uniform(0, 3, (64, 3))),
    ]
    network = es.Network(100, {"h": es.Population(64), "out": es.Population(3, es.LI())}, links)
    return es.Trainable(network, **options), es.generate.poisson(40, 100, 30.0, 200.0, rng)


def test_threads_and_copies_do_not_change_the_result():
    gradients = []
    for threads in (1, 3):
        model, spikes = deep_model(delays=True, threads=threads)
        model = copy.deepcopy(model)
        first, _ = model(spikes), model(spikes[:3])  # a later pass must leave the earlier one's tape alone
        (first.scores.square().sum() + first.times["h"].sum()).backward()
        gradients.append([parameter.grad.tolist() for parameter in model.parameters()])
    assert gradients[0] == gradients[1]


def test_training_lowers_the_loss_and_gives_a_plain_network():
    model, spikes = deep_model(delays=True)
    optimiser, labels, losses = torch.optim.Adam(model.parameters(), 0.01), torch.arange(40) % 3, []
    for _ in range(50):
        optimiser.zero_grad()
        (loss := torch.nn.functional.cross_entropy(model(spikes).scores, labels)).backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.5 * losses[0]
    result, log = model(spikes), es.simulate(model.network(), spikes)
    assert dict(result.log) == dict(log)
    np.testing.assert_array_equal(result.scores.detach(), log.scores)
    assert model.network().connections[1].delay.min() >= 0


def test_delays_learn_only_on_request():
    model, spikes = deep_model()
    model(spikes).scores.sum().backward()
    assert [parameter.grad is not None for parameter in model.parameters()] == [True, True, False, False]


def test_what_has_no_gradient_is_refused_by_name():
    with pytest.raises(es.EventsimError, match="'out' take only jumps"):
        es.Trainable(one_layer([[1.0]], es.LIF(tau_s=0.0)))
    result = es.Trainable(one_layer([[1.2]], es.LIF()))(es.Spikes.from_samples([([1.0], [0])]))
    with pytest.raises(es.EventsimError, match="spike counts of 'out'"):
        result.scores.sum().backward()


def test_a_layer_that_only_takes_jumps_is_refused_whatever_its_drive():
    for cell in (
        es.LIF(tau_s=0.0, drive=1e-3),
        es.LIF(tau_s=0.0, drive=-0.1),
        es.LIF(tau_m=np.inf, tau_s=0.0, drive=-1e-9),
    ):
        links = [es.Connection("input", "hidden", [[1.0]]), es.Connection("hidden", "out", [[1.0]])]
        network = es.Network(1, {"hidden": es.Population(1, cell), "out": es.Population(1, es.LI())}, links)
        with pytest.raises(es.EventsimError, match="'hidden' take only jumps"):
            es.Trainable(network)


def gradients_of(*links):
    readout = es.Readout("out", rule="last")
    model = es.Trainable(es.Network(2, {"out": es.Population(1, es.LI())}, links, readout))
    model(es.Spikes.from_samples([([0.0, 0.0], [0, 1])], duration=20.0)).scores.sum().backward()
    return np.concatenate([weights.grad.numpy().ravel() for weights in model.weights])


def test_a_connection_that_is_listed_twice_gets_its_gradient_twice():
    link = es.Connection("input", "out", [[0.5], [0.5]])
    np.testing.assert_allclose(gradients_of(link, link), es.LI().kernel([20.0] * 4))


def test_a_weight_of_zero_has_the_gradient_of_its_own_delay():
    link = es.Connection("input", "out", [[0.5], [0.0]], delay=[[10.0], [1.0]])
    np.testing.assert_allclose(gradients_of(link), es.LI().kernel([10.0, 19.0]))
