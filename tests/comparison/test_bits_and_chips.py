"""The choice of a reference, sweeps over bits and chips, costs and intervals."""

import json

import numpy as np
import pytest
from cases import one_layer
from scipy import sparse
from scipy.stats import binomtest

import eventsim as es
from eventsim.comparison.measures.tally import interval, interval_of_spikes
from eventsim.comparison.report.verdict import Choice

pytestmark = pytest.mark.filterwarnings("ignore::eventsim.RoundingWarning")


@pytest.fixture(scope="module")
def ell():
    spikes = es.generate.moving_shapes(120, seed=0)
    return es.ELL(hidden=[32], dt=10.0, batch_size=8, max_epochs=6, random_state=0).fit(spikes[:90]), spikes[90:]


def chain(n_inputs=2):
    """Each input is relayed by two hidden neurons and one output."""
    relay = es.LIF(tau_s=0.0, reset=0.0)
    links = [
        es.Connection("input", "hidden", 1.5 * np.eye(n_inputs, 2).repeat(2, axis=1)),
        es.Connection("hidden", "out", 0.75 * np.eye(2).repeat(2, axis=0)),
    ]
    network = es.Network(n_inputs, {"hidden": es.Population(4, relay), "out": es.Population(2, relay)}, links)
    return network, es.Spikes.from_samples([([10.0, 30.0, 50.0], [k % 2] * 3) for k in range(4)], n_inputs, 100.0)


def test_a_network_trained_on_a_clock_is_held_against_that_clock(ell):
    model, spikes = ell
    report = es.compare(model, spikes)
    assert [row["dt"] for row in report.rows] == [20, 10, 5, 2, 1, None]
    _, own, *_, exact = report.rows
    assert (report.reference_dt, report.recommended_dt, own["missing"], own["extra"]) == (10, 10, 0, 0)
    assert report.reference["accuracy"] == own["accuracy"] == model.score(spikes)
    assert own["accuracy_exact"] == report.exact["accuracy"] == es.simulate(model, spikes, "event").accuracy
    assert exact["missing"] > 0
    (row,) = es.compare(model, spikes, 10.0, reference="exact").rows
    assert (row["missing"], row["extra"]) == (exact["extra"], exact["missing"])
    assert es.compare(model, spikes, [10.0, 5.0], reference=5.0).rows[1]["is_reference"]


def test_each_row_of_bits_is_the_quantised_network(ell):
    model, spikes = ell
    report = es.compare(model, spikes, 10.0, weight_bits=[16, 2], tolerance=es.Tolerance(decisions=0.01))
    for row, bits in zip(report.rows, (16, 2), strict=False):
        log = es.simulate(es.quantise(model, bits), spikes)
        assert (row["weight_bits"], row["spikes"]) == (bits, sum(each.n_events for each in log.values()))
        assert row["decisions_changed"] == (log.decisions != model.predict(spikes)).sum()
    assert (report.recommended_dt, report.recommended_bits) == (10, 16)
    assert report.verdict.startswith("Use a step of 10 ms and 16-bit weights.")
    assert "At 10 ms and 2-bit weights" in report.verdict
    assert "at least 381 samples" in report.verdict


@pytest.mark.parametrize(
    ("reference", "failing", "chosen"),
    [
        (None, [], (4, 2)),
        (None, [(4, 8), (2, 2)], (2, 4)),
        (None, [(4, 4)], (4, 8)),  # 2 bits pass there by luck
        (None, [(2, 8)], (1, 2)),
        (None, [(1, 8)], None),
        (2, [(1, 8)], (4, 2)),
        (2, [(1, 8), (4, 8)], (2, 2)),
        (2, [(2, 8)], (1, 2)),
    ],
)
def test_the_coarsest_step_and_then_the_fewest_bits_are_chosen(reference, failing, chosen):
    rows = [
        {"dt": dt, "weight_bits": bits, "breaches": {"spikes": ""} if (dt, bits) in failing else {}}
        for dt in (1, 4, 2)
        for bits in (4, 8, 2)
    ]
    row = Choice(rows, reference).row
    assert (row and (row["dt"], row["weight_bits"])) == chosen


@pytest.mark.parametrize("chip", [None, "loihi"])
def test_costs_are_counted_per_population_and_inference(chip):
    report = es.compare(*chain(), 10.0, chip=chip, energy_per_operation=2.0, energy_per_update=0.5)
    assert report.rows[0]["per_inference"] == {
        "spikes": 9,
        "synaptic_operations": 12,
        "neuron_updates": 60,
        "energy_pj": 12 * 2 + 60 * 0.5,
        "populations": {
            "hidden": {"spikes": 6, "synaptic_operations": 6},
            "out": {"spikes": 3, "synaptic_operations": 6},
        },
    }
    assert report.exact["per_inference"]["populations"] == report.rows[0]["per_inference"]["populations"]
    assert (report.recommended_dt, report.rows[0]["mean_shift_ms"]) == (10, 0)  # a chip's latency is taken off
    assert es.compare(*chain(), 10.0, chip=chip).rows[0]["per_inference"]["energy_pj"] is None


@pytest.mark.parametrize(
    "stored", [np.array, sparse.csr_array, lambda w: es.Convolution(w.T[..., None, None], (1, 1, 1))]
)
def test_a_weight_that_rounds_to_zero_costs_nothing(stored):
    network = one_layer(stored(np.array([[2.0, 0.1]])), es.LIF())
    report = es.compare(network, es.Spikes.from_samples([([1.0], [0])]), 1.0, weight_bits=[8, 2])
    assert [row["synaptic_operations"] for row in report.rows] == [2, 1]


def test_a_network_that_does_not_fit_gets_no_recommendation(tmp_path, cli):
    network, spikes = chain(17)
    es.save(tmp_path / "model.h5", network)
    es.write(tmp_path / "data.h5", spikes.replace(times=spikes.times / 100))
    command = ["compare", tmp_path / "model.h5", tmp_path / "data.h5", "--dt", 1, "--check", "--isolate"]
    result = cli(*command, "--chip", "xylo", "--weight-bits", 4, "--max-decisions", 0, "-o", tmp_path / "xylo.html")
    assert result.status == 3
    assert "17 inputs, and Xylo has 16" in result.out
    assert "If it did: use a step of 1 ms and 4-bit weights." in result.out
    assert "Saturations on the chip" in (tmp_path / "xylo.html").read_text()
    report = json.loads(cli(*command, "--chip", "loihi", "--json").out)
    assert (report["misfits"], report["rows"][0]["saturations"]["input"]) == ([], {"spikes": 0})
    assert "no measurement of a chip" in report["notes"][0]


@pytest.mark.parametrize(("count", "n"), [(0, 1), (0, 100), (5, 100), (30, 30)])
def test_intervals_are_wilsons(count, n):
    assert interval(count / n, n) == pytest.approx(tuple(binomtest(count, n).proportion_ci(method="wilson")), abs=1e-6)


def test_the_interval_of_unmatched_spikes_covers_the_truth_though_errors_come_in_bursts():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        totals = rng.poisson(200, 40).astype(float)
        alone = rng.binomial(totals.astype(int), rng.beta(1, 9, 40)).astype(float)
        sums = [40, alone @ alone, alone @ totals, totals @ totals]
        low, high = interval_of_spikes(alone.sum() / totals.sum(), totals.sum(), sums)
        covered.append(low < 0.1 < high)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_report_describes_the_model_and_gives_intervals():
    network = one_layer([[1.5]], es.LIF(tau_s=0.0, reset=0.0))
    spikes = es.Spikes.from_samples([([10.2, 10.6], [0, 0]), ([10.0], [0])] * 5, 1, 100.0, [0] * 10)
    report = es.compare(network, spikes, 1.0)
    low, high = report.rows[0]["populations"]["out"]["unmatched_interval"]
    assert low < report.rows[0]["populations"]["out"]["unmatched"] == pytest.approx(0.2) and high > 0.3
    for text in (str(report), report.to_html()):
        assert "1 neurons, tau_m=20" in text
        assert "100% [72.2, 100]" in text
