"""The comparison of the two backends: its figures, its verdict, and running it in shards."""

import json

import numpy as np
import pytest
from cases import one_layer, random_network, random_spikes

import eventsim as es
from eventsim.comparison import sweep
from eventsim.simulation import shards


@pytest.fixture(scope="module")
def smooth():
    rng = np.random.default_rng(0)
    network = one_layer(rng.normal(0.05, 0.12, (40, 30)), es.LIF(refractory=2.0))
    return network, es.generate.poisson(12, 40, 40.0, 150.0, seed=0).replace(labels=np.arange(12))


def relay(times, delay=0.0, **details):
    """A neuron that repeats its input, so that the clocked backend's errors are known."""
    spikes = es.Spikes.from_samples([(times, [0] * len(times))], 1, 100.0, **details)
    return one_layer([[1.5]], es.LIF(tau_s=0.0, reset=0.0), delay), spikes


def timeless(report):
    """The figures without wall times, and with sums rounded past the order of adding."""

    def kept(pairs):
        return {name: value for name, value in pairs if name != "seconds"}

    text = json.dumps(report.to_dict(), allow_nan=False)
    return json.loads(text, object_pairs_hook=kept, parse_float=lambda number: float(f"{float(number):.9g}"))


def test_known_errors_are_counted():
    report = es.compare(*relay([10.25, 10.75, 30.5]), dt=[1.0, 0.25])
    coarse, fine = report.rows
    assert [coarse[name] for name in ("dt", "matched", "missing", "extra", "mean_shift_ms")] == [1.0, 2, 1, 0, 0.375]
    assert coarse["first_divergence"] == {
        "population": "out",
        "sample": 0,
        "time_ms": 10.75,
        "neuron": 0,
        "kind": "missing",
    }
    figures = coarse["populations"]["out"]
    assert (figures["rate_exact_hz"], figures["rate_clocked_hz"], figures["unmatched"]) == pytest.approx((30, 20, 0.2))
    assert figures["mean_signed_shift_ms"] == -0.375
    assert figures["shift_ms"] == pytest.approx({"median": 0.25, "90%": 0.5, "99%": 0.5, "max": 0.5}, rel=0.03)
    assert figures["victor_purpura"] == pytest.approx(1 + 0.75 / 5)
    assert (coarse["synaptic_operations"], coarse["neuron_updates"], fine["neuron_updates"]) == (3, 100, 400)
    assert (fine["missing"], fine["mean_shift_ms"], fine["first_divergence"]) == (0, 0, None)
    assert (coarse["meets_tolerance"], fine["meets_tolerance"]) == (False, True)


def test_one_sample_says_nothing_of_decisions():
    report = es.compare(*relay([10.0]), dt=1.0)
    assert not report.passed
    assert "One sample cannot show" in report.verdict
    assert report.rows[0]["populations"]["out"]["unmatched_interval"] is None
    report = es.compare(*relay([10.0]), dt=1.0, tolerance=es.Tolerance(spikes=0.05))
    assert report.recommended_dt == 1.0
    assert "says nothing of others" in report.verdict


def test_a_step_that_fails_by_one_sample_is_not_ruled_out():
    network = one_layer([[1.5, 0.0], [0.0, 1.5]], es.LIF(tau_s=0.0, reset=0.0))
    spikes = es.Spikes.from_samples([([1.0], [0]), ([1.0, 2.1, 2.2], [0, 1, 1])], 2, 10.0)
    report = es.compare(network, spikes, 1.0, tolerance=es.Tolerance(decisions=0.01))
    assert not report.passed
    assert "1 of 2 decisions change. One sample is too few" in report.verdict


def test_the_clocked_backend_converges_to_first_order(smooth):
    steps = [0.2, 0.1, 0.05, 0.02, 0.01]
    rows = es.compare(*smooth, dt=steps).rows
    for error in (
        [row["mean_shift_ms"] for row in rows],
        [row["populations"]["out"]["shift_ms"]["median"] for row in rows],
    ):
        assert np.polyfit(np.log(steps), np.log(error), 1)[0] == pytest.approx(1, abs=0.15)


def test_decisions_and_accuracy_are_those_of_simulate(smooth):
    network, spikes = one_layer(np.random.default_rng(0).normal(0.05, 0.01, (40, 30)), es.LIF()), smooth[1]
    exact, clocked = es.simulate(network, spikes), es.simulate(network, spikes, "clocked", dt=10.0, dtype="float64")
    (row,) = es.compare(network, spikes.replace(labels=exact.decisions), dt=10.0).rows
    assert row["decisions_changed"] == (exact.decisions != clocked.decisions).sum() > 0
    assert (row["accuracy_exact"], row["accuracy_clocked"]) == pytest.approx((1, 1 - row["decisions_changed"] / 12))


def test_ell_agrees_on_its_grid_and_not_on_raw_times():
    spikes = es.generate.moving_shapes(24, seed=0)
    classifier = es.ELL(hidden=[32, 16], dt=10.0, bias=True, batch_size=8, max_epochs=3, random_state=0).fit(spikes)
    report = es.compare(classifier, spikes, dt=[10.0], reference="exact")
    for row in (report.on_grid, es.compare(classifier, spikes.snapped(10.0), dt=[10.0]).rows[-1]):
        assert all(figures["matched"] for figures in row["populations"].values())
        assert [row[name] for name in ("missing", "extra", "mean_shift_ms", "decisions_changed")] == [0, 0, 0, 0]
    assert report.rows[0]["extra"]
    assert "both backends give the same" in str(report)


def test_a_layer_alone_shows_none_of_the_error_that_it_inherits():
    network, spikes = relay([10.0, 30.0], delay=0.4)
    populations = {"first": network.populations["out"], "out": network.populations["out"]}
    connections = [es.Connection("input", "first", [[1.5]], 0.4), es.Connection("first", "out", [[1.5]])]
    spikes = spikes.replace(times=[10.6, 30.6])
    (row,) = es.compare(es.Network(1, populations, connections), spikes, dt=1.0, isolate=True).rows
    first, out = row["populations"].values()
    assert first["mean_shift_ms"] == first["isolated"]["mean_shift_ms"] == out["mean_shift_ms"] == pytest.approx(1)
    assert out["isolated"]["mean_shift_ms"] == 0


@pytest.mark.parametrize("seed", range(15))
def test_any_network_can_be_cut_into_layers(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, cell=lambda *_: es.LIF(10.0, 0.0, refractory=1.0), grid=1.0)
    spikes = random_spikes(rng, n_samples=2, grid=1.0, graded=seed % 2)
    report = es.compare(network, spikes, dt=1.0, isolate=True)
    for figures in report.rows[0]["populations"].values():
        assert figures["isolated"]["matched"] == figures["spikes_exact"] == figures["isolated"]["spikes_clocked"]
        assert figures["isolated"]["mean_shift_ms"] == 0


def test_the_recommendation_follows_the_tolerance():
    network, spikes = relay([10.9, 30.9])
    for shift, step in ((1.0, 2.0), (0.5, 0.5), (0.2, 0.25), (0.1, None)):
        report = es.compare(network, spikes, dt=[0.5, 2.0, 0.25, 1.0], tolerance=es.Tolerance(shift=shift))
        assert (report.recommended_dt, report.passed) == (step, step is not None)
    assert report.verdict.startswith("No step that was tried meets")


def test_a_step_that_passes_while_a_finer_one_fails_is_not_recommended():
    report = es.compare(*relay([12.0]), dt=[4.0, 2.5, 1.0], tolerance=es.Tolerance(shift=0.0))
    assert [row["meets_tolerance"] for row in report.rows] == [True, False, True]
    assert report.recommended_dt == 1.0
    assert "may be chance" in report.verdict


def test_a_silent_network_gets_no_recommendation():
    report = es.compare(*relay([]))
    assert not report.passed
    assert "No neuron fired" in report.verdict
    assert "<img" in report.to_html()


def test_a_recurrent_network_is_judged_by_statistics():
    rng = np.random.default_rng(0)
    network = es.Network(
        50,
        {"pool": es.Population(100, es.LIF(20.0, 2.0, reset=0.0, refractory=2.0)), "out": es.Population(100)},
        [
            es.Connection("input", "pool", rng.uniform(0, 0.15, (50, 100))),
            es.Connection("pool", "pool", rng.normal(-0.03, 0.25, (100, 100)), 1.0),
            es.Connection("pool", "out", rng.uniform(0, 0.03, (100, 100))),
        ],
    )
    report = es.compare(network, es.generate.poisson(64, 50, 30.0, 500.0, seed=0), dt=[0.1])
    assert report.chaotic == ["pool", "out"]
    assert report.rows[0]["populations"]["pool"]["unmatched"] > 0.2
    assert report.recommended_dt == 0.1
    assert "statistics" in report.notes[0]


def test_roundings_and_steps_finer_than_the_data_are_noted():
    notes = "\n".join(es.compare(*relay([10.0], delay=1.5, resolution=1.0), dt=[1.0, 0.5]).notes)
    assert "resolution of 1 ms, so a step of 0.5 ms" in notes
    assert "At 1 ms, the delay of input -> out was rounded from 1.5 to 2 ms" in notes
    assert "At 0.5" not in notes


def test_the_default_sweep_suits_the_network():
    network, spikes = relay([1.0])
    assert sweep.default_steps(network, spikes) == [5, 2, 1, 0.5, 0.2, 0.1]
    fast = es.Network(1, {"out": es.Population(1, es.LIF(0.3, 0.1))}, grid=0.03)
    assert sweep.default_steps(fast, spikes) == [0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005]
    assert sweep.default_steps(network, spikes, reference=4.0) == [8, 4, 2, 0.8, 0.4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dt": []}, "at least one step"),
        ({"dt": [1.0, 0.0]}, "dt must be"),
        ({"dt": "1"}, "dt must be"),
        ({"dt": 1e-9}, "past the limit"),
        ({"weight_bits": []}, "at least one number"),
        ({"weight_bits": [8, 1]}, "`weight_bits` must be"),
        ({"weight_bits": 16, "chip": "xylo"}, "chip's `weight_bits`"),
        ({"chip": "speck"}, "`chip` must be"),
        ({"reference": "own"}, "`reference` must be"),
        ({"reference": 0}, "`reference` must be"),
        ({"energy_per_operation": -1}, "`energy_per_operation` must be"),
        ({"window": -1}, "window must be"),
        ({"tolerance": es.Tolerance(accuracy=0.01)}, "needs labels"),
    ],
)
def test_bad_settings_are_refused(arguments, message):
    with pytest.raises(es.EventsimError, match=message):
        es.compare(*relay([1.0]), **arguments)


@pytest.mark.parametrize("limits", [{}, {"decisions": 5}, {"spikes": -0.1}, {"shift": np.nan}])
def test_bad_tolerances_are_refused(limits):
    with pytest.raises(es.EventsimError, match="tolerance"):
        es.Tolerance(**limits)


def test_batches_files_and_clusters_do_not_change_the_figures(smooth, tmp_path, monkeypatch):
    network, spikes = smooth
    spikes = es.Spikes.concatenate([spikes.where(spikes.times < 0)[:3], spikes])
    whole = timeless(es.compare(network, spikes, dt=[2.0, 1.0]))
    assert whole["rows"][0]["first_divergence"]["sample"] == 3
    monkeypatch.setattr(sweep, "_BATCH_SAMPLES", 2)
    es.write(tmp_path / "data.h5", spikes)
    stored = es.open(tmp_path / "data.h5")
    assert timeless(es.compare(network, stored, dt=[2.0, 1.0])) == whole
    assert "_loaded" not in vars(stored)
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False, n_workers=1, threads_per_worker=2, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as client:
        assert timeless(es.compare(network, stored, dt=[2.0, 1.0], client=client)) == whole


def test_a_stopped_comparison_resumes_from_its_own_shards_only(smooth, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_BATCH_SAMPLES", 2)
    monkeypatch.setattr(shards, "_SHORT_JOB", 0)
    whole, work, calls = timeless(es.compare(*smooth, dt=2.0)), sweep.Sweep._tally_shard, []

    def stopped_once(self, shard, first):
        calls.append(shard)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return work(self, shard, first)

    monkeypatch.setattr(sweep.Sweep, "_tally_shard", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        es.compare(*smooth, dt=2.0, folder=tmp_path)
    next(tmp_path.glob("*.shard")).write_text('{"n_sam')
    assert timeless(es.compare(*smooth, dt=2.0, folder=tmp_path)) == whole
    assert len(calls) == 5 + 3
    es.compare(*smooth, dt=2.0, window=1.0, folder=tmp_path)
    assert len(calls) == 8 + 6


def test_decisions_that_are_all_ties_recommend_no_step():
    links = [es.Connection("input", "hidden", [[2.0]]), es.Connection("hidden", "out", [[0.01, 0.01]])]
    network = es.Network(1, {"hidden": es.Population(1), "out": es.Population(2)}, links)
    spikes = es.Spikes.from_samples([([1.0], [0])], 1, 50.0)
    report = es.compare(network, spikes, 0.1, tolerance=es.Tolerance(decisions=0.01))
    assert report.recommended_dt is None
    assert "all ties" in report.verdict
    assert es.compare(network, spikes, 0.1).recommended_dt is None


def test_a_reference_at_chance_gets_no_step_unless_only_spikes_are_limited():
    spikes = es.generate.moving_shapes(80, seed=0)
    model = es.Tempotron(max_epochs=10, random_state=0).fit(spikes)
    assert es.compare(model, spikes, 0.1).recommended_dt == 0.1
    shuffled = spikes.replace(labels=np.random.default_rng(0).permutation(spikes.labels))
    report = es.compare(model, shuffled, 0.1)
    assert not report.passed
    assert "chance is 25%" in report.verdict
    assert es.compare(model, shuffled, 0.1, tolerance=es.Tolerance(spikes=0.05)).recommended_dt == 0.1
