"""Integer arithmetic against the chips' public simulators, and how a network is made to fit.

Each network of the first tests is drawn in the chip's own integers, and given to both sides.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from cases import one_layer, random_spikes
from scipy import sparse

import eventsim as es
from eventsim.backends.clocked.chips import backend

pytestmark = pytest.mark.filterwarnings("ignore::eventsim.RoundingWarning")

DT = 2.0


def as_spikes(counts):
    steps, units = np.nonzero(counts)
    events = [np.repeat(column, np.asarray(counts)[steps, units]) for column in (steps * DT, units)]
    order = np.random.default_rng(0).permutation(len(events[0]))
    return es.Spikes.from_samples([(events[0][order], events[1][order])], len(counts[0]), len(counts) * DT)


def tau(leak):
    """Of what loses this fraction in each step."""
    with np.errstate(divide="ignore"):
        return DT / np.abs(np.log1p(-np.asarray(leak, float)))


def drive(cell, increment):
    """That adds so much in each step."""
    return increment / DT if np.isinf(cell.tau_m).all() else increment / cell.tau_m / -np.expm1(-DT / cell.tau_m)


def rasters(network, counts, chip):
    """The log, and each population's `[step, neuron]` spikes and voltages."""
    times = np.arange(len(counts)) * DT
    log = es.simulate(
        network, as_spikes(counts), chip=chip, dt=DT, record=list(network.populations), record_times=times
    )
    return log, {name: (es.to_dense(log[name], DT)[0], log.voltages[name].values[0]) for name in log}


def loihi_case(seed):
    rng, sizes, layers, links = np.random.default_rng(seed), {"input": 10, "a": 12, "b": 5}, {}, []
    for name in "ab":
        layers[name] = {
            "size": sizes[name], "refractory": int(rng.choice([1, 2, 5])), "threshold": int(rng.integers(400, 1200)),
            "decay_v": [0, 37, 410, 1500][seed], "decay_i": int(rng.choice([4096, 2000, 613])),
            "bias": int(rng.integers(-300, 900)) * (seed % 2),
        }  # fmt: skip
    for source, target, mean in (("input", "a", 20), ("a", "a", -15), ("a", "b", 40)):
        shape = (sizes[source], sizes[target])
        mantissas = 2 * np.clip(rng.normal(mean, 50, shape), -128, 127).astype(int)
        delays = rng.choice([[0, 0], [0, 62], [1, 7]][rng.integers(3)], shape)
        links.append(
            {"source": source, "target": target, "exponent": int(rng.integers(-1, 2))}
            | {"mantissas": mantissas.tolist(), "delays": delays.tolist()}
        )
    return {"layers": layers, "links": links, "input": (rng.random((300, 10)) < 0.25).astype(int).tolist()}


def loihi_network(case):
    populations, connections = {}, []
    for name, layer in case["layers"].items():
        cell = es.LI(tau(layer["decay_v"] / 4096), tau(layer["decay_i"] / 4096))
        cell = es.LIF(
            cell.tau_m, cell.tau_s, 0.0, 64.0 * layer["threshold"], 0.0, layer["refractory"] * DT,
            drive(cell, layer["bias"]), strict=True,
        )  # fmt: skip
        populations[name] = es.Population(layer["size"], cell)
    for link in case["links"]:
        cell = populations[link["target"]].cell
        weights = np.multiply(link["mantissas"], 2.0 ** (6 + link["exponent"])) / (cell.kernel(DT) if cell.tau_s else 1)
        delays = np.add(link["delays"], link["source"] != "input") * DT
        connections.append(es.Connection(link["source"], link["target"], weights, delays))
    return es.Network(10, populations, connections)


def test_loihi_is_brian2_loihi_bit_for_bit(tmp_path, monkeypatch):
    if not (python := os.environ.get("EVENTSIM_LOIHI_PYTHON")):
        pytest.skip("EVENTSIM_LOIHI_PYTHON names no interpreter that has brian2-loihi")
    monkeypatch.setattr(backend, "_CHUNK_VALUES", 500)
    cases = [loihi_case(seed) for seed in range(4)]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    script = Path(__file__).with_name("run_brian2_loihi.py")
    subprocess.run([python, script, "cases.json", "results.json"], cwd=tmp_path, check=True)
    for case, expected in zip(cases, json.loads((tmp_path / "results.json").read_text()), strict=True):
        log, ours = rasters(loihi_network(case), case["input"], "loihi")
        assert (log.settings["scales"], log.settings["roundings"]) == ({"a": 1, "b": 1}, [])
        for name, (spikes, voltages) in ours.items():
            assert spikes.sum() > 10
            np.testing.assert_array_equal(spikes, expected[name]["spikes"])
            np.testing.assert_array_equal(voltages, expected[name]["v"])


@pytest.mark.parametrize("seed", range(8))
def test_xylo_is_xylosim_bit_for_bit(monkeypatch, seed):
    xylosim = pytest.importorskip("xylosim.v2")
    monkeypatch.setattr(backend, "_CHUNK_VALUES", 500)
    rng, saturates = np.random.default_rng(seed), seed >= 4
    shifts = rng.integers(5, 8, 3) if saturates else rng.integers(0, 3, 3)
    counts = rng.poisson(0.4, (300, 16)) * rng.choice([1, 9 if saturates else 1], (300, 16))
    thresholds = [rng.integers(300, 3000, n) for n in (12, 4)]
    biases = [rng.integers(-20, 20, n) * (seed % 2) for n in (12, 4)]
    dashes = [rng.integers(1, 7, n) for n in (12, 4)]
    own_dashes, second_dash = [rng.integers(1, 4, n) for n in (12, 4)], 4
    # [source, target, current] of the input, the recurrent and the output block
    blocks = [
        np.clip(rng.normal(mean, 60, shape), -128, 127).astype(int)
        for mean, shape in ((8, (16, 12, 2)), (-8, (12, 12, 2)), (15, (12, 4, 1)))
    ]

    synapses = [
        [[xylosim.XyloSynapse(*map(int, (*at, row[at]))) for at in np.ndindex(row.shape)] for row in block]
        for block in blocks
    ]
    peer = xylosim.XyloLayer(
        *synapses, [[]] * 12, *thresholds, True, *biases, *shifts, *dashes,
        [[dash, second_dash] for dash in own_dashes[0]], [[dash] for dash in own_dashes[1]], "peer",
    )  # fmt: skip
    peer.evolve(counts.tolist())
    expected = {
        "hidden": (peer.rec_recurrent_spikes, np.transpose(peer.rec_v_mem)),
        "out": (peer.rec_out_spikes, np.transpose(peer.rec_v_mem_out)),
    }

    populations, connections = {}, []
    for k, name in enumerate(expected):
        cell = es.LI(tau(2.0 ** -dashes[k]), tau(2.0 ** -own_dashes[k]))
        cell = es.LIF(cell.tau_m, cell.tau_s, threshold=thresholds[k], drive=drive(cell, biases[k]))
        populations[name] = es.Population(len(dashes[k]), cell)
    links = [("input", "hidden", 0.0), ("hidden", "hidden", DT), ("hidden", "out", DT)]
    for (source, target, delay), block, shift in zip(links, blocks, shifts, strict=True):
        for weights, tau_s in zip(block.transpose(2, 0, 1), (None, float(tau(2.0**-second_dash))), strict=False):
            synapse = populations[target].cell.with_synapse(tau_s)
            peaks = weights * 2.0**shift * np.exp(-DT / synapse.tau_s) / synapse.kernel(DT)
            connections.append(es.Connection(source, target, peaks, delay, tau_s))
    log, ours = rasters(es.Network(16, populations, connections), counts, "xylo")

    assert (log.settings["scales"], log.settings["roundings"]) == ({"hidden": 1, "out": 1}, [])
    for name, (spikes, voltages) in ours.items():
        assert spikes.sum() > 10
        np.testing.assert_array_equal(spikes, expected[name][0])
        np.testing.assert_array_equal(voltages, expected[name][1])
    saturations = log.settings["saturations"]
    assert saturations["input"]["spikes"] == np.maximum(counts - 15, 0).sum()
    assert not saturates or min(saturations["hidden"]["current"], saturations["hidden"]["voltage"]) > 0


def test_loihis_current_wraps_and_its_voltage_saturates():
    """Beyond brian2-loihi, whose numbers have no limit. Nine inputs of -2^20 pass -2^23, and 18 wrap to 2."""
    network = one_layer(np.full((9, 1), -(2.0**20)), es.LIF(np.inf, 0.0, threshold=64.0, reset=0.0, strict=True))
    log, ours = rasters(network, [[1] * 8 + [0], [1] + [0] * 8, [1] * 9, [2] * 9], "loihi")
    assert ours["out"][1].ravel().tolist() == [-(2**23), -(2**23), -(2**20), -3 * 2**20]
    assert log.settings["saturations"] == {"input": {"spikes": 0}, "out": {"current": 2, "voltage": 1, "spikes": 0}}
    assert log.settings["synaptic_operations"] == {"out": 36}


@pytest.mark.parametrize("chip", ["loihi", "xylo"])
@pytest.mark.parametrize("tau_s", [0.0, 4.0])
def test_a_network_in_floats_is_scaled_to_nearly_the_same_voltages(chip, tau_s):
    rng = np.random.default_rng(0)
    cell = es.LI(15.87, tau_s and 3.87, rest=-65.0, drive=0.05)  # at 0.25 ms, powers of two on Xylo
    network, spikes = one_layer(rng.normal(0.5, 2, (6, 4)), cell), random_spikes(rng, n_samples=3)
    exact, ours = es.simulate(network, spikes).scores, es.simulate(network, spikes, chip=chip, dt=0.25).scores
    assert np.ptp(exact) > 10
    np.testing.assert_allclose(ours, exact, atol=0.05 * np.ptp(exact))


@pytest.mark.parametrize(("chip", "reset"), [("loihi", 0.0), ("xylo", "subtract")])
def test_firing_rates_survive_eight_bits_and_not_two(chip, reset):
    rng = np.random.default_rng(0)
    cell = es.LIF(15.87, 3.87, reset=reset)
    links = [
        es.Connection("input", "a", rng.normal(0.2, 0.2, (6, 20))),
        es.Connection("a", "out", sparse.csr_array(rng.normal(0.05, 0.1, (20, 5)))),
        es.Connection("bias", "out", np.full((1, 5), 0.01)),
    ]
    network = es.Network(6, {"a": es.Population(20, cell), "out": es.Population(5, cell)}, links, grid=1.0)
    spikes = random_spikes(rng, n_samples=4, n_events=60)
    exact = es.simulate(network, spikes).scores
    errors = [
        np.abs(es.simulate(network, spikes, chip=chip, dt=0.25, weight_bits=bits).scores - exact).sum() / exact.sum()
        for bits in (8, 2)
    ]
    assert errors[0] < 0.1 and errors[1] > 0.3


def test_what_has_to_change_and_what_has_no_room_are_named():
    cell = es.LIF(20.0, 0.0, reset=0.0, refractory=4.0)
    links = [es.Connection("input", "a", np.ones((17, 2)), 3.0), es.Connection("a", "out", np.ones((2, 9)))]
    network = es.Network(17, {"a": es.Population(2, cell), "out": es.Population(9)}, links)
    with pytest.warns(es.RoundingWarning, match="17 inputs, and Xylo has 16"):
        settings = es.simulate(network, duration=10.0, chip="xylo", dt=1.0).settings
    assert settings["misfits"][1] == "the network has 9 output neurons, and Xylo has 8"
    assert {
        "tau_m of a was rounded from 20 to 15.5 ms",
        "tau_s of a was rounded from 0 to 1.44 ms",
        "the delay of input -> a went from 3 to 0 ms",
        "the delay of a -> out went from 0 to 1 ms",
        "the reset to a voltage of a became a reset by subtraction",
        "the refractory time of a was cut to 1 ms",
    } < set(settings["roundings"])
    settings = es.simulate(network, duration=10.0, chip="loihi", dt=0.04).settings
    assert "the delay of input -> a went from 3 to 2.48 ms" in settings["roundings"]
    assert "the reset by subtraction of out became a reset to a voltage" in settings["roundings"]
    assert (settings["misfits"], settings["latency_ms"]) == ([], {"a": 0, "out": 0.04})


def test_a_sample_without_a_duration_runs_on_for_the_chips_latency():
    relay = es.Population(1, es.LIF(tau_s=0.0, reset=0.0))
    links = [es.Connection("input", "a", [[1.0]]), es.Connection("a", "out", [[1.0]])]
    spikes = es.Spikes.from_samples([([10.0], [0])])
    log = es.simulate(es.Network(1, {"a": relay, "out": relay}, links), spikes, chip="loihi", dt=1.0)
    assert log["out"].times.tolist() == [11.0]


@pytest.mark.parametrize(("chip", "taken"), [("loihi", 16), ("xylo", 15)])
def test_counts_add_up_over_batches_and_into_a_file(tmp_path, chip, taken):
    network, spikes = one_layer([[1.0]], es.LIF()), es.Spikes.from_samples([([1.0, 1.5] * 8, [0] * 16)] * 300, 1, 5.0)
    outcome = es.simulate_to_file(tmp_path / "log.h5", network, spikes, chip=chip, dt=1.0)
    for counts in (outcome, es.simulate(network, spikes, chip=chip, dt=1.0).settings):
        assert counts["saturations"]["input"] == {"spikes": 300 * (16 - taken)}
        assert counts["synaptic_operations"] == {"out": 300 * taken}
    assert es.simulate(network, spikes[:0], chip=chip, dt=1.0).n_samples == 0


TWO_CURRENTS = [es.Connection("input", "out", [[1.0]], tau_s=tau_s) for tau_s in (None, 2.0)]


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        (one_layer([[1.0]], es.LIF(adaptation=es.Adaptation(9.0, 0.1))), {}, "'out' does not fit Loihi.*adaptation"),
        (one_layer([[1.0]], es.LIF(), background=es.Poisson(1.0, 1.0)), {}, "does not fit.*background"),
        (one_layer([[1.0]], es.LIF(), stimulus=es.Steps([0.0], [1.0])), {}, "does not fit.*stimulus"),
        (
            es.Network(
                1,
                {"out": es.Population(1, es.LIF(reset=0.0))},
                [es.Connection("input", "out", [[0.5]], plasticity=es.STDP(20.0, 20.0, 0.1, 0.1, 0.0, 1.0))],
            ),
            {},
            "does not fit.*plastic",
        ),
        (es.Network(1, {"out": es.Population(1)}, TWO_CURRENTS), {}, "2 time constants, where the chip has 1"),
        (one_layer([[1.0]], es.LIF()), {}, "amplitudes that are no counts"),
        (one_layer([[1.0]], es.LIF()), {"chip": "speck"}, "`chip` must be"),
        (one_layer([[1.0]], es.LIF()), {"weight_bits": 9}, "`weight_bits` must be .* to 8"),
        (one_layer([[1.0]], es.LIF()), {"dt": None}, "`dt`"),
        (one_layer([[1.0]], es.LIF()), {"backend": "event"}, "runs on a clock"),
        (one_layer([[1.0]], es.LIF()), {"dtype": "float32"}, "integers"),
    ],
)
def test_what_no_chip_can_stand_in_for_is_refused(network, settings, message):
    spikes = es.Spikes.from_samples([([1.0], [0])], 1, 5.0, amplitudes=[[0.5]])
    with pytest.raises(es.EventsimError, match=message):
        es.simulate(network, spikes, **({"chip": "loihi", "dt": 1.0} | settings))


@pytest.mark.parametrize(
    ("chip", "count", "taken"), [("loihi", 3, 3), ("loihi", 40, 40), ("xylo", 15, 15), ("xylo", 20, 15)]
)
def test_input_events_that_share_a_step_all_count_or_are_warned_of(recwarn, chip, count, taken):
    network = one_layer([[0.01]], es.LI(np.inf if chip == "loihi" else 1e4, 0.0))
    one, many = (es.simulate(network, as_spikes([[n], [0], [0]]), chip=chip, dt=DT) for n in (1, count))
    assert many.scores / one.scores == pytest.approx(taken, rel=0.05)
    assert many.settings["saturations"]["input"] == {"spikes": count - taken}
    assert any("drops input events" in str(each.message) for each in recwarn) == (taken < count)
