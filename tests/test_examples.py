"""The examples in their quick mode, and what each must find."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Run an example with `--quick` in an empty folder. Returns what its `main` does."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--quick", *arguments])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]()

    return run


def is_drawn(path):
    return imread(path)[..., :3].std() > 0.05


def test_every_example_has_a_test():
    assert [path.stem for path in sorted(EXAMPLES.glob("*.py")) if f"test_{path.stem}" not in globals()] == []


def test_clue_features(example):
    spikes_per_feature = example("clue_features")
    clues, distractors = spikes_per_feature[:3], spikes_per_feature[3:]
    assert min(clues) > 0.7
    assert clues[2] > clues[0] + 0.7  # they deserve three spikes and one
    assert max(distractors) < 0.3
    assert is_drawn("clue_features.png")


def test_cross_validate(example):
    tempotron, ell, voting = example("cross_validate")
    assert min(tempotron, ell) > 0.75  # chance is a quarter
    assert voting > 0.9


def test_latency_capacity(example):
    epochs = example("latency_capacity")
    assert np.max([epochs[0.2], epochs[0.6]]) < 50  # far below capacity, every set is soon learned
    assert 1 < np.median(epochs[0.2]) < np.median(epochs[0.6])
    assert is_drawn("latency_capacity.png")


def test_mnist_ell(example):
    assert example("mnist_ell") > 0.95


def test_own_torch_loop(example):
    errors, accuracy = example("own_torch_loop")
    assert min(errors[0]) > 0.3
    assert max(errors[-1]) < 0.1
    assert accuracy >= 0.9


def test_pictures(example):
    drawings = example("pictures", "drawn")
    assert sorted(drawings) == [
        "activity",
        "camera",
        "divergence",
        "learning",
        "steps",
        "tempotron",
        "voltages",
        "weights",
    ]
    assert all(is_drawn(f"drawn/{name}.png") for name in drawings)
    assert (len(drawings["camera"].images), len(drawings["weights"].images)) == (8, 4)  # frames, and classes
    assert re.fullmatch(r"decision \(\d+ of 40 right\)", drawings["learning"].get_xlabel())


def test_spike_jitter(example):
    plain, hardened = example("spike_jitter")  # the error by ms of jitter
    assert plain[0] == hardened[0] == 0
    assert plain[1] < plain[8] < plain[20]
    assert plain[20] > 0.3
    assert hardened[12] < plain[12]
    assert is_drawn("spike_jitter.png")


@pytest.mark.filterwarnings("ignore:ELL has not learned")  # BELL at the low rate, as the example means to show
def test_three_rules(example):
    ell, fell, slow_bell, bell = example("three_rules").values()
    assert min(ell, fell, bell) > 0.6  # chance is a tenth
    assert slow_bell < bell


def test_first_spike_loss(example):
    assert example("first_spike_loss") > 0.75  # a linear classifier gets 64%


def test_learned_delays(example):
    peak, spread = example("learned_delays")
    assert peak > 0.98
    assert spread < 2
    assert is_drawn("learned_delays.png")


def test_decode_odours(example):
    score, shuffled, baseline, harmful_jitters = example("decode_odours")
    assert min(score, baseline) > 0.9
    assert shuffled < 0.45
    assert harmful_jitters


def test_cuba(example):
    assert 5 < example("cuba") < 6.5
    assert is_drawn("cuba.png")


def test_brunel(example):
    assert example("brunel") == {"asynchronous irregular": pytest.approx(37.5, rel=0.05)}
    assert is_drawn("brunel.png")


def test_published_tasks(example):
    accuracy, baseline = example("published_tasks")
    assert accuracy > 0.94
    assert accuracy > baseline > 0.7


def test_microcircuit(example):
    rates = example("microcircuit")
    assert all(0.1 < rate < 30 for rate in rates)
    assert all(inhibitory > excitatory for excitatory, inhibitory in np.reshape(rates, (4, 2))[[0, 1, 3]])
    assert is_drawn("microcircuit.png")


def test_f_i_curve(example):
    assert example("f_i_curve") == pytest.approx((235.63, 111.41), abs=0.1)  # Brian2 at a step of 1 µs
    assert is_drawn("f_i_curve.png")


def test_choose_a_step(example):
    report = example("choose_a_step")
    assert report.reference["accuracy"] > 0.75  # chance is a quarter
    assert report.recommended["decisions_changed"] == 0


def test_from_snntorch(example):
    pytest.importorskip("snntorch")
    found = example("from_snntorch")
    assert found["same decision"] == found["recordings"]
    assert found["accuracy here"] > found["accuracy of the commonest class"] + 0.15
    assert found["report"].rows[1]["decisions_changed"] > found["report"].rows[0]["decisions_changed"]


def test_competing_synapses(example):
    ours, brian2 = example("competing_synapses")
    assert min(ours[0], ours[-1]) > 2 * ours[3:7].mean()  # two peaks
    np.testing.assert_allclose(ours, brian2, atol=0.05)
    assert is_drawn("competing_synapses.png")


def test_hidden_pattern(example):
    hits, false_alarms = example("hidden_pattern")
    assert hits > 0.95
    assert false_alarms < 0.02
    assert is_drawn("hidden_pattern.png")


def test_coba(example):
    assert example("coba") == pytest.approx((19.2, 1.5), rel=0.2)  # the CV grows with the length of the run
    assert is_drawn("coba.png")


def test_cobahh(example):
    assert example("cobahh") == pytest.approx(38.8, rel=0.15)  # Brian2's first 100 ms
    assert is_drawn("cobahh.png")


def test_firing_patterns(example):
    counts, nest_counts, report = example("firing_patterns", "--compare")
    assert counts == nest_counts
    assert not report.passed
    assert is_drawn("firing_patterns.png")


def test_izhikevich(example):
    rate, rhythm = example("izhikevich")
    assert rate == pytest.approx(8.6, rel=0.1)  # Brian2's
    assert 6 < rhythm < 13
    assert is_drawn("izhikevich.png")


def test_synfire_chain(example):
    surviving, dying = example("synfire_chain").values()
    assert surviving == (pytest.approx(99, abs=3), pytest.approx(0.23, abs=0.06))  # NEST's
    assert dying[0] < 10
    assert is_drawn("synfire_chain.png")


def test_inhibitory_plasticity(example):
    before, after = example("inhibitory_plasticity")
    assert before == pytest.approx(170, rel=0.03)  # Brian2's
    assert 3 < after < 25
    assert is_drawn("inhibitory_plasticity.png")


def test_short_term_plasticity(example):
    assert max(example("short_term_plasticity")) < 1e-12
    assert is_drawn("short_term_plasticity.png")


def test_spoken_digits(example):
    assert example("spoken_digits") >= 0.9  # chance is a half


def test_ecg_waves(example):
    assert example("ecg_waves") > 0.6  # chance is a sixth


def test_decode_direction(example):
    assert example("decode_direction") > 0.5
