import pickle

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import assert_same, awkward, awkward_log, events_of

import eventsim as es
from eventsim.data.outofcore.collector import Collector

pytestmark = pytest.mark.usefixtures("any_size")
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@with_fixtures
@given(st.lists(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=12), max_size=8))
def test_the_collector_is_a_stable_sort(chunks):
    collector, events = Collector(), []
    for chunk in filter(None, chunks):
        samples, times = zip(*chunk, strict=True)
        units = range(len(events), len(events) + len(chunk))
        collector.add(times, units, samples)
        events += zip(samples, times, units, strict=True)
    spikes = collector.finish(4)
    assert events_of(spikes) == sorted(events)
    assert pickle.loads(pickle.dumps(spikes[1:])) == spikes[1:]


@with_fixtures
@given(
    st.lists(st.integers(0, 50), max_size=40), st.lists(st.tuples(st.integers(-5, 50), st.integers(6, 30)), max_size=5)
)
def test_trials_match_a_plain_loop_and_the_account_adds_up(times, trials):
    times, trials = sorted([0, 50, *times]), [(0, 9), *trials]
    recording = es.Spikes(times, range(len(times)), [0, len(times)], n_units=50, origins=1000.0)
    starts, lengths = np.array(trials).T
    with es.accounting() as account:
        cut = es.cut_trials(recording, starts + 1000, starts + lengths + 1000)
    expected = [(i, t - a, unit) for i, (a, n) in enumerate(trials) for unit, t in enumerate(times) if a <= t < a + n]
    assert events_of(cut) == expected
    assert account.outside == len(times) - len({unit for *_, unit in expected})
    assert len(times) - account.outside + account.repeated == cut.n_events


def test_periods_lose_nothing_at_edges_that_floats_cannot_hold():
    spikes = es.Spikes(np.arange(100) / 10, np.zeros(100), [0, 100], n_units=1, labels=["a"])
    periods = es.cut_periods(spikes, 0.1)
    assert (periods.counts.tolist(), periods.times.max(), set(periods.labels)) == ([1] * 100, 0, {"a"})
    assert es.cut_periods(spikes, 2.0, window=(0.5, 1.0)).counts.tolist() == [5] * 5


def test_a_window_of_every_sample():
    spikes = awkward(graded=True)
    cut = es.cut_window(spikes, 10, 50)
    inside = spikes.where((spikes.times >= 10) & (spikes.times < 50))
    assert cut == inside.replace(times=inside.times - 10, durations=40.0)
    assert cut.origins.tolist() == [10] * 5


def test_a_few_trials_at_the_start_of_a_long_recording_are_no_mistake():
    recording = es.Spikes(np.arange(1000) * 1000.0, np.zeros(1000), [0, 1000], n_units=1)
    assert es.cut_trials(recording, [0.0], [1500.0]).n_events == 2


def test_a_tiny_period_is_refused():
    with pytest.raises(es.EventsimError, match="past the limit"):
        es.cut_periods(awkward(), 1e-9)


def test_selected_units_keep_their_ids():
    spikes = awkward(unit_ids=[7, 3, 42, 8, 9, 10])
    with es.accounting() as account:
        chosen = es.select_units(spikes, [42, "3"])
    assert chosen.unit_ids.tolist() == [42, 3]
    assert np.array_equal(chosen.unit_counts(), spikes.unit_counts()[:, [2, 1]])
    assert account.deselected == spikes.n_events - chosen.n_events


def test_sensors_against_dense_arrays():
    counts = np.random.default_rng(0).poisson(0.4, (2, 3, 2, 3, 5))
    spikes = es.from_dense(counts, 1.0)
    assert np.array_equal(es.to_dense(es.crop(spikes, 1, 2, 3, 1), 1.0), counts[..., 2:3, 1:4])
    assert np.array_equal(es.to_dense(es.merge_polarities(spikes), 1.0), counts.sum(2, keepdims=True))
    padded = np.pad(counts, [(0, 0)] * 3 + [(0, 1)] * 2).reshape(2, 3, 2, 2, 2, 3, 2)
    assert np.array_equal(es.to_dense(es.downsample(spikes, 2), 1.0), padded.sum((4, 6)))


def test_join_matches_units_by_id():
    first, second = awkward(unit_ids=[5, 4, 3, 2, 1, 0]), awkward(1, unit_ids=[9, 8, 3, 2, 1, 0])
    assert_same(es.join([first, first]), es.Spikes.concatenate([first, first]))
    both = es.join([first, second])
    assert both.unit_ids[both.units].tolist() == [*first.unit_ids[first.units], *second.unit_ids[second.units]]
    with pytest.raises(es.EventsimError, match="only some have labels"):
        es.join([first, awkward(labels=None)])


def test_units_that_share_an_id_are_never_merged():
    twins = awkward(unit_ids=[1, 2, 1, 3, 4, 5])
    assert_same(es.join([twins, twins]), es.Spikes.concatenate([twins, twins]))
    with pytest.raises(es.EventsimError, match="same id"):
        es.join([twins, awkward()])


def test_split_is_seeded_disjoint_and_in_proportion():
    spikes = awkward(counts=[1] * 30, labels=[0] * 20 + [1] * 10, origins=np.arange(30))
    rest, held = es.split(spikes, 0.2, seed=1)
    assert np.bincount(held.labels).tolist() == [4, 2]
    assert sorted([*rest.origins, *held.origins]) == list(range(30))
    assert es.split(spikes, 0.2, seed=1)[1] == held != es.split(spikes, 0.2, seed=2)[1]
    assert [part.n_samples for part in es.split(awkward_log(), 0.4)] == [3, 2]
