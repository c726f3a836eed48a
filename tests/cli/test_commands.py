"""The main job through the command line, and the mistakes that users make in it."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import torch

import eventsim as es

pytestmark = pytest.mark.usefixtures("folder")


def answer(result):
    assert result.status == 0, result.err
    return json.loads(result.out)


@pytest.mark.parametrize(
    ("kind", "training", "running"),
    [("tempotron", [], []), ("ell", ["--hidden", "32-16", "--batch-size", 10], [])],
)
def test_run_decides_as_the_trained_classifier_predicts(cli, kind, training, running):
    trained = answer(cli("train", kind, "data.h5", "-o", "m.h5", "--epochs", 3, "--cv", 2, *training, "--json"))
    ran = answer(cli("run", "m.h5", "data.h5", "-o", "log.h5", *running, "--json"))
    assert es.read("log.h5").decisions.tolist() == es.load("m.h5").predict(es.read("data.h5")).tolist()
    assert ran["accuracy"] == trained["train_accuracy"] == answer(cli("info", "log.h5", "--json"))["accuracy"]
    assert trained["cv_accuracy"] == pytest.approx(np.mean(trained["cv_scores"]), abs=1e-4)
    assert answer(cli("info", "m.h5", "--json"))["epochs"] == 3


@pytest.mark.parametrize("output", ["a.nwb", "a.h5 --to sonata", "a.h5 --to shd", "a.csv"])
def test_an_earlier_export_can_be_replaced(cli, output):
    assert [cli("convert", "data.h5", *output.split()).status for _ in range(2)] == [0, 0]


def test_run_says_when_its_decisions_need_care(cli):
    es.save("silent.h5", es.Network(512, {"out": es.Population(2)}, grid=10.0))
    notes = cli("run", "silent.h5", "data.h5", "-o", "log.h5", "--backend", "event").err
    assert "--backend clocked runs it as trained" in notes
    assert "every decision is a tie" in notes


def test_training_twice_gives_the_same_model(cli):
    es.write("counts.h5", es.generate.embedded_features(10, seed=0).spikes)
    for name in ("a.h5", "b.h5"):
        assert cli("train", "multispike", "counts.h5", "-o", name, "--epochs", 2).status == 0
    np.testing.assert_array_equal(es.load("a.h5").weights_, es.load("b.h5").weights_)


def test_run_writes_any_format_and_records_voltages(cli, folder):
    assert cli("run", "model.h5", "data.h5", "-o", "log.parquet").status == 0
    assert cli("run", "model.h5", "data.h5", "-o", "log.h5", "--record", "out", "--record-every", 50).status == 0
    assert es.read("log.parquet")["out"] == es.read("log.h5")["out"]
    assert es.read("log.h5").voltages["out"].values.shape == (60, 4, 4)
    assert sorted(path.name for path in folder.iterdir()) == ["data.h5", "log.h5", "log.parquet", "model.h5"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run model.h5 missing.h5 -o out.h5", "missing.h5: No such file"),
        ("run model.h5 cut.h5 -o out.h5", "cut.h5 is cut off"),
        ("run notes.h5 data.h5 -o out.h5", "notes.h5 is not an HDF5 file"),
        ("run data.h5 data.h5 -o out.h5", "holds spikes, not a model"),
        ("run model.h5 model.h5 -o out.h5", "holds a model, not spikes"),
        ("run model.h5 other.h5 -o out.h5", "5 units but the model takes 512"),
        ("run model.h5 data.h5 -o data.h5", "also an input"),
        ("run model.h5 data.h5 -o nowhere/out.h5", "does not exist"),
        ("run model.h5 data.h5 -o out.h5 --backend clocked", "needs a time step"),
        ("run model.h5 data.h5 -o out.h5 --backend clocked --dt 1e-9", "past the limit"),
        ("run model.h5 data.h5 -o out.h5 --record out --record-every 1e-5", "voltages"),
        ("train ell other.h5 -o out.h5", "no labels"),
        ("train tempotron data.h5", "give -o MODEL"),
        ("train tempotron data.h5 -o out.h5 --tau-m -1", "tau_m must be"),
        ("train tempotron data.h5 -o out.csv", "model file"),
        ("convert data.h5 model.h5", "exists and holds a model"),
        ("train tempotron data.h5 -o other.h5", "exists and holds a recording"),
        ("convert data.h5 lab.nwb", "not written by eventsim"),
        ("info cut.h5", "cut.h5 is cut off"),
        ("demo .", "did not make"),
        *(
            pytest.param(
                f"{start} -o out.h5 --device cuda",
                "no such CUDA GPU",
                marks=pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU"),
            )
            for start in ("run model.h5 data.h5", "run model.h5 data.h5 --backend clocked --dt 1", "train ell data.h5")
        ),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, folder, arguments, message):
    (folder / "cut.h5").write_bytes((folder / "data.h5").read_bytes()[:5000])
    for name in ("notes.h5", "log.h5"):
        (folder / name).write_text("earlier work")
    if arguments.startswith("train"):
        es.save("out.h5", es.load("model.h5"))
    else:
        es.write("out.h5", es.simulate(es.load("model.h5"), es.read("data.h5")))
    es.write("other.h5", es.generate.poisson(4, 5, 10.0, 100.0, seed=0))
    with h5py.File("lab.nwb", "w") as file:
        file["units/spike_times"] = [0.5]
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = cli(*arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert message in result.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "numpy"),
        ("info model.h5", "numba torch sklearn"),
        ("run model.h5 data.h5 -o log.h5", "torch sklearn matplotlib"),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "eventsim", *arguments.split()]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in imported
    assert not imported & set(unwanted.split())


def test_the_demo(cli, folder):
    for _ in range(2):
        result = cli("demo", "shown")
        assert result.status == 0
    assert "synthetic" in result.out
    assert es.read("shown/log.h5").accuracy > 0.9
    assert dict(es.read("shown/log.csv")) == dict(es.read("shown/log.h5"))
    assert (folder / "shown" / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_labels_that_the_model_never_met_are_pointed_out(cli):
    es.write("numbered.h5", es.read("data.h5").replace(labels=np.arange(60) % 4))
    assert "none of the data's labels (0, 1, 2, 3)" in cli("run", "model.h5", "numbered.h5", "-o", "log.h5").err
    assert "none of" not in cli("run", "model.h5", "data.h5", "-o", "log.h5").err
    with pytest.warns(UserWarning, match="bar, cross"):
        assert es.load("model.h5").score(es.read("numbered.h5")) == 0


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_a_wildcard_without_an_output_costs_no_recording(cli, folder, suffix):
    table = pd.DataFrame({"time_ms": [1.0], "unit": [0]})
    for name in (f"a.{suffix}", f"b.{suffix}"):
        np.savez(name, **table) if suffix == "npz" else getattr(table, f"to_{suffix}")(name, index=False)
    before = (folder / f"b.{suffix}").read_bytes()
    assert "add an output name" in cli("convert", f"a.{suffix}", f"b.{suffix}").err
    assert (folder / f"b.{suffix}").read_bytes() == before
    assert [cli("convert", f"a.{suffix}", f"c.{suffix}").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "command",
    ["run model.h5 a.csv -o out.h5", "train tempotron a.csv --cv 2", "plot a.csv -o a.png", "compare a.csv a.csv"],
)
def test_a_message_names_only_flags_that_the_command_has(cli, folder, command):
    (folder / "a.csv").write_text("time,unit\n1,0\n")
    message = cli(*command.split()).err
    assert ("--" in message, "time_unit or rate, pass it through 'eventsim convert'" in message) == (False, True)
    assert "Give --time-unit" in cli("convert", "a.csv", "a.h5").err


def test_convert_has_every_option_of_reading(cli):
    shown = " ".join(cli("convert", "--help").out.split())
    assert all(f"--{name.replace('_', '-')} " in shown for name in es.ReadOptions.__annotations__)
    assert "--window START STOP (start, stop) in ms: around --align" in shown


@pytest.mark.parametrize("kind", ["eventprop", "tempotron", "multispike", "ell"])
def test_train_shows_the_classifiers_own_defaults(cli, kind):
    result = cli("train", kind, "--help")
    default = "Default: 100" if kind == "ell" else "Default: 0."  # ELL's fractions follow the data
    assert (result.status, "--epochs" in result.out, default in " ".join(result.out.split())) == (0, True, True)
