"""Faults that users have reported against other tools, one test for each kind.

A file read by DataLoader workers is in test_native.py, and a download that is a web page in test_fetch.py. Batches,
refractory times late in a run and the five-layer relay are in the conformance suite.
"""

import numpy as np
import pytest
from recordings import EXPORTS, events_of, nwb, phy, saved, shd

import eventsim as es


def one_unit(*samples, duration=100.0):
    return es.Spikes.from_samples([(times, np.zeros(len(times))) for times in samples], 1, duration)


def relay(layers=1, delay=0.0):
    names = [f"layer{i}" for i in range(layers)]
    return es.Network(
        n_inputs=1,
        populations={name: es.Population(1, es.LIF(tau_m=20.0, tau_s=5.0)) for name in names},
        connections=[
            es.Connection(source, target, np.array([[1.5]]), delay=delay)
            for source, target in zip(["input", *names], names, strict=False)
        ],
    )


def test_float16_seconds_are_widened_before_scaling(tmp_path):
    spikes = es.read(shd(tmp_path / "a.h5", [([0.01, 0.5, 1.1, 70.0], [0, 1, 2, 3])], [0]))
    assert spikes.times == pytest.approx([10.002, 500.0, 1099.609, 70_000.0], abs=5e-4)


def test_seconds_milliseconds_and_microseconds_agree(tmp_path):
    ticks = np.random.default_rng(0).integers(10**7, size=200)
    found = [
        es.read(saved(tmp_path / "a.csv", f"time_{unit},unit\n" + "".join(f"{t / scale},0\n" for t in ticks)))
        for unit, scale in {"s": 1e6, "ms": 1e3, "us": 1}.items()
    ]
    assert found[0] == found[1] == found[2]


def test_a_pattern_ten_hours_later(tmp_path):
    times, later = np.array([1.25, 7.001, 30.7]), 36e6
    moved = es.read(nwb(tmp_path / "a.nwb", {0: (times + later) / 1000}))
    assert es.cut_trials(moved, [later], window=(0, 100)).times.tolist() == times.tolist()
    early, late = es.simulate(relay(), one_unit(times)), es.simulate(relay(), moved, duration=later + 100)
    assert early.output.n_events
    assert late.output.times - later == pytest.approx(early.output.times, abs=1e-6)


def test_bins_cover_the_sample_and_not_only_its_events():
    assert es.to_dense(one_unit([100.0, 900.0], duration=1000.0), 200.0).ravel().tolist() == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("to", EXPORTS)
def test_an_empty_sample_keeps_its_place_label_and_duration(tmp_path, to):
    spikes = one_unit([], [1.0], [1.0, 2.0, 2.0, 3.0, 4.0], duration=[7.0, 8.0, 9.0]).replace(labels=["a", "b", "c"])
    es.write(tmp_path / EXPORTS[to], spikes, to=to)
    back = es.read(tmp_path / EXPORTS[to])
    assert (back.labels.tolist(), back.durations.tolist()) == (["a", "b", "c"], [7, 8, 9])
    assert es.to_dense(back, 1.0).sum((1, 2)).tolist() == [0, 1, 5]


def test_two_spikes_in_one_step_count_twice():
    assert es.to_dense(one_unit([1.2, 1.7], duration=3.0), 1.0).ravel().tolist() == [0, 2, 0]


@pytest.mark.parametrize("polarities", [[1, 0], [True, False], [1, -1]])
def test_a_sensor_that_is_not_square(polarities):
    fields = [("x", int), ("y", int), ("t", int), ("p", np.array(polarities).dtype)]
    spikes = es.from_tonic(np.array([(4, 0, 0, polarities[0]), (1, 2, 5, polarities[1])], fields), (5, 3, 2))
    assert spikes.n_units == 30
    assert np.argwhere(es.to_dense(spikes, 1.0)[0, 0]).tolist() == [[0, 2, 1], [1, 0, 4]]
    assert es.to_tonic(spikes)[0].tolist() == [(4, 0, 0, 1), (1, 2, 5, 0)]


@pytest.mark.parametrize("to", EXPORTS)
def test_arbitrary_and_silent_unit_ids_survive(tmp_path, to):
    es.convert(nwb(tmp_path / "in.nwb", {7: [0.2], 3: [], 42: [0.1]}), tmp_path / EXPORTS[to], to)
    back = es.read(tmp_path / EXPORTS[to])
    assert (back.unit_ids.tolist(), events_of(back)) == ([7, 3, 42], [(0, 100, 2), (0, 200, 0)])


def test_sample_indices_do_not_wrap(tmp_path):
    folder = phy(tmp_path, np.array([-10, 5, 2**31 + 7]), [0, 0, 0])
    with es.accounting() as account, pytest.warns(UserWarning, match="1 spikes before sample 0"):
        assert es.read(folder).times.tolist() == [5 / 30, (2**31 + 7) / 30]
    assert (account.read, account.kept, account.outside) == (3, 2, 1)
    assert es.read(folder, start=-1).n_events == 3


def test_spikes_in_samples_and_trials_in_seconds(tmp_path):
    path = nwb(tmp_path / "a.nwb", {0: [30_000, 60_000]}, {"start_time": [0.0, 1.5], "stop_time": [1.5, 3.0]})
    with pytest.raises(es.EventsimError, match=r"trials at 3 s.*unit mistake.*samples taken for seconds"):
        es.read(path, trials=path)
    assert es.read(path, trials=path, rate=30_000).times.tolist() == [1000, 500]


def test_a_run_in_two_pieces_with_a_spike_in_flight():
    network = relay(2, delay=5.0)
    stream = es.Stream(network)
    pieces = [stream.feed([36.0], [0], until=37.0), stream.feed([], [], until=100.0)]
    whole = es.simulate(network, one_unit([36.0])).output
    assert whole.n_events
    assert np.concatenate([piece.output.times for piece in pieces]).tolist() == whole.times.tolist()
