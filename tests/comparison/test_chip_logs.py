"""A chip's log: in ticks, with all layers in one range of addresses, and with no decisions of its own."""

import json
from pathlib import Path

import numpy as np
import pytest
from cases import one_layer

import eventsim as es

FIRST = {"hidden": 0, "out": 256}


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Every sample's class wins by one spike."""
    monkeypatch.chdir(tmp_path)
    relay, labels = es.Population(2, es.LIF(tau_s=0.0, reset=0.0)), np.arange(100) % 2
    links = [es.Connection("input", "hidden", np.eye(2)), es.Connection("hidden", "out", np.eye(2))]
    network = es.Network(2, {"hidden": relay, "out": relay}, links, es.Readout("out", ["left", "right"]))
    samples = [(20.0 * np.arange(21), (np.arange(21) + label) % 2) for label in labels]
    spikes = es.Spikes.from_samples(samples, 2, 500.0, np.array(["left", "right"])[labels])
    es.write("ours.h5", log := es.simulate(network, spikes, "clocked", dt=2.0))
    return log


def write_chip_log(log, wrong=0, late=0, header="sample,tick,address"):
    """In ticks of 10 ms. In the first `wrong` samples, the last output spike comes from the other neuron."""
    lines = [header, "0,3,999"]
    for name, first in FIRST.items():
        for sample, time, unit in zip(log[name].sample_indices, log[name].times, log[name].units, strict=True):
            unit = 1 - unit if name == "out" and sample < wrong and time == 400 else unit
            lines.append(f"{sample},{round(time / 10) + late},{first + unit}")
    Path("chip.csv").write_text("\n".join(lines))


def test_wrong_decisions_fail_a_log_whose_spikes_nearly_agree(log, cli):
    command = ["compare", "ours.h5", "chip.csv", "--tick", 10, "--addresses", "hidden=0,out=0x100", "--check"]
    write_chip_log(log, late=1)
    result = cli(*command, "--json")
    (row,) = json.loads(result.out)["rows"]
    assert (result.status, row["window_ms"], row["missing"], row["extra"], row["mean_shift_ms"]) == (0, 10, 0, 0, 10)
    write_chip_log(log, wrong=5)
    result = cli(*command, "-o", "report.html")
    assert result.status == 3
    assert "In the second, 5 of 100 decisions change." in result.out
    assert "95% [88.8, 97.8]" in result.out
    assert "1 spikes of the second log have the id of no neuron" in result.out


def test_first_id_leaves_out_other_layers_and_a_converted_log_keeps_its_tick(log, cli):
    write_chip_log(log, late=1)
    assert cli("convert", "chip.csv", "chip.h5", "--rate", 100).status == 0
    for second in (["chip.h5"], ["chip.csv", "--rate", 100]):
        result = cli("compare", "ours.h5", *second, "--population", "out", "--first-id", 256, "--json")
        (row,) = json.loads(result.out)["rows"]
        assert (row["matched"], row["extra"], row["decisions_changed"], row["window_ms"]) == (2100, 0, 0, 10)


def test_an_address_for_every_neuron(log, cli):
    write_chip_log(log, header="trial,when,where")
    Path("map.csv").write_text("population,neuron,address\nout,1,256\nout,0,257\n")
    options = ["--tick", 10, "--time-column", "when", "--unit-column", "where", "--addresses", "map.csv", "--json"]
    (row,) = json.loads(cli("compare", "ours.h5", "chip.csv", *options).out)["rows"]
    assert (list(row["populations"]), row["decisions_changed"]) == (["out"], 100)


def test_a_log_that_does_not_name_its_readout_is_asked_for_it(log):
    write_chip_log(log, wrong=5)
    for first, readout in ((log.replace(settings={}), None), (es.Log(dict(log)), "count")):
        (row,) = es.compare_logs(first, "chip.csv", tick=10.0, addresses=FIRST, readout=readout).rows
        assert row["decisions_changed"] == 5


def test_a_readout_by_voltage_cannot_judge_a_log_unless_one_neuron_decides():
    spikes = es.Spikes.from_samples([([1.0], [k % 2]) for k in range(4)], 2, 50.0)
    for weights, changed in (([[1.5], [0.5]], 0), ([[1.5, 0.5], [0.5, 1.5]], None)):
        network = one_layer(weights, es.LIF(reset="shunt")).replace(readout=es.Readout("out", [3, 7], "peak"))
        log = es.simulate(network, spikes)
        report = es.compare_logs(log, log["out"])
        assert report.rows[0]["decisions_changed"] == changed
    assert report.verdict.startswith("The spikes of the logs agree")
    assert "Decisions were not judged" in report.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--addresses", "out=256"], "--time-unit"),
        (["--tick", 10], "--addresses"),
        (["--tick", 0], "--tick must be"),
        (["--tick", 10, "--addresses", "out"], "as in hidden=0"),
        (["--tick", 10, "--addresses", "last=3"], "some of the populations"),
        (["--tick", 10, "--addresses", "hidden=0,out=1"], "address 1 to more than one"),
        (["--tick", 10, "--addresses", "out=256", "--first-id", 1], "takes the place of"),
        (["--tick", 10, "--addresses", "out=256", "--readout", "peak"], "must go by the spikes"),
        (["--tick", 10, "--addresses", "hidden=0", "--readout", "count"], "not among the populations"),
        (["--tick", 10, "--chip", "xylo"], "needs a model"),
    ],
)
def test_mistakes_name_options_that_the_command_has(log, cli, options, message):
    write_chip_log(log)
    result = cli("compare", "ours.h5", "chip.csv", *options)
    assert result.status == 1
    assert message in result.err


def test_an_option_that_only_convert_has_is_called_so(log, cli):
    write_chip_log(log)
    assert "pass it through 'eventsim convert' first" in cli("compare", "chip.csv", "ours.h5").err
