"""Rules of connectivity, and weights in other simulators' units."""

import numpy as np
import pytest
from scipy import stats

import eventsim as es


def wiring(seed=0):
    return es.Wiring({"a": es.Population(300), "b": es.Population(200)}, n_inputs=2, seed=seed)


def test_a_probability_joins_each_pair_at_most_once():
    weights = wiring().with_probability("a", "b", 0.2, 1.0).dense()
    assert np.unique(weights).tolist() == [0, 1]
    assert stats.binomtest(int(weights.sum()), weights.size, 0.2).pvalue > 0.001
    assert weights.sum(axis=0).var() == pytest.approx(300 * 0.2 * 0.8, rel=0.3)
    assert wiring().with_probability("a", "b", 1.0, 1.0).dense().all()
    assert not wiring().with_probability("a", "b", 0.0, 1.0).dense().any()


def test_in_degrees_and_totals_are_exact():
    assert (wiring().with_in_degree("a", "b", 500, 1.0).dense().sum(axis=0) == 500).all()
    counts = wiring().with_total("a", "b", 600_000, 1.0).dense()
    assert counts.sum() == 600_000
    assert stats.chisquare(counts.ravel()).pvalue > 0.001


def test_the_seed_decides_the_network():
    def drawn(seed):
        return wiring(seed).with_total(
            "a", "a", 99, lambda rng, n: rng.normal(size=n), lambda rng, n: 1 + rng.random(n)
        )

    assert drawn(1).delay.tolist() == drawn(1).delay.tolist() != drawn(2).delay.tolist()
    assert len(set(drawn(1).values)) == 99


def test_a_pair_may_be_listed_twice_with_different_delays(tmp_path):
    built = es.Wiring({"out": es.Population(2, es.LIF(tau_s=0.0))}, n_inputs=2)
    built.from_list("input", "out", [(1, 0, 1.0, 3.0), (0, 1, 1.0, 0.5), (1, 0, 1.0, 2.0)])
    es.save(tmp_path / "model.h5", built.network())
    spikes = es.Spikes.from_samples([([1.0, 1.0], [0, 1])], 2, 10.0)
    for options in ({}, {"backend": "clocked", "dt": 0.5}):
        fired = es.simulate(es.load(tmp_path / "model.h5"), spikes, **options)["out"]
        assert (fired.times.tolist(), fired.units.tolist()) == ([1.5, 3.0, 4.0], [1, 0, 0])


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("with_probability", ("a", "b", 2.0, 1.0), "from 0 to 1"),
        ("with_probability", ("a", "c", 0.1, 1.0), "cannot connect"),
        ("with_total", ("a", "b", 10**12, 1.0), "limit"),
        ("with_total", ("a", "b", 10, [1.0, 2.0]), "one weight"),
        ("from_list", ("a", "b", [(0, 200, 1.0, 1.0)]), "200 is no index of 'b'"),
        ("from_list", ("a", "b", [(0.5, 1, 1.0, 1.0)]), "0.5 is no index"),
        ("from_list", ("a", "b", [(0, 1, 1.0)]), "give a row"),
    ],
)
def test_bad_rules_are_refused(method, arguments, message):
    with pytest.raises(es.EventsimError, match=message):
        getattr(wiring(), method)(*arguments)


def test_weights_convert_from_nest_and_brian2():
    assert es.LIF(10.0, 0.5).weight_from_current(87.8085, 250.0) == pytest.approx(0.15, rel=1e-5)  # the microcircuit's
    peak = 20 * 10 / (20 - 10) * np.log(2)
    expected = -9 * 10 / (20 - 10) * (np.exp(-peak / 20) - np.exp(-peak / 10))
    assert es.LIF(20.0).weight_from_step(-9.0, tau_s=10.0) == pytest.approx(expected)
    with pytest.raises(es.EventsimError, match="no current"):
        es.LIF(tau_s=0.0).weight_from_step(1.0)
