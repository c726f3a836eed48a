import inspect
import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from recordings import awkward, awkward_log, dat, nmnist, saved

import eventsim as es
from eventsim.data.outofcore import spool


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_account_is_printed_and_kept(cli, tmp_path):
    saved(tmp_path / "a.bin", nmnist([(1000, 1, 1, 1), (0, 0, 240, 0), (1000, 2, 2, 0), (1000, 30, 2, 0)]))
    result = cli(
        "convert", "a.bin", "a.h5", "--window", 0, 5, "--region", 0, 0, 4, 4, "--downsample", 2, "--merge-polarities"
    )
    assert result.out.startswith("events read: 4\nkept: 1\noutside the window: 1\nnot spikes: 1\nnot selected: 1\n")
    assert es.read("a.h5").unit_shape == (1, 2, 2)
    with h5py.File("a.h5") as file:
        assert json.loads(file.attrs["provenance"])["conversion"]["account"]["kept"] == 1


def test_join_select_and_split(cli):
    es.write("a.h5", awkward())
    es.write("b.parquet", awkward(1))
    assert cli("convert", "a.h5", "b.parquet", "out.h5", "--units", "4,0-1", "--split", 0.3, "--seed", 5).status == 0
    expected = es.split(es.select_units(es.join([awkward(), awkward(1)]), [4, 0, 1]), 0.3, seed=5)
    assert (es.read("out.h5"), es.read("out-test.h5")) == expected


def test_one_population_of_a_log(cli):
    es.write("log.h5", awkward_log())
    assert cli("convert", "log.h5", "out.h5", "--to", "shd", "--population", "out").status == 0
    assert es.read("out.h5") == awkward_log()["out"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.h5 out.h5", "missing.h5: No such file"),
        ("picture.png out.h5", "no format that eventsim reads"),
        ("a.h5 a.h5", "also an input"),
        ("a.h5 out.xyz", "does not tell a format"),
        ("a.h5 nowhere/out.h5", "does not exist"),
        ("a.h5 out.h5 --time-unit s", "--time-unit does not apply"),
        ("a.h5 out.h5 --units 99", "no unit 99"),
        ("a.h5 out.h5 --downsample 2", "sensor"),
        ("a.h5 out.h5 --window 5 1", "later stop"),
        ("a.h5 out.h5 --align cue", "--trials"),
        ("a.h5 out.h5 --split 1", "such as 0.2"),
        ("a.h5 out.h5 --population x", "population"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(cli, tmp_path, arguments, cause):
    es.write("a.h5", awkward())
    saved(tmp_path / "picture.png", b"\x89PNG")
    result = cli("convert", *arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.h5", "picture.png"]


def test_the_decoding_example_finds_timing_in_its_synthetic_trials():
    example = Path(__file__).parents[2] / "examples" / "decode_odours.py"
    printed = subprocess.run([sys.executable, example, "--quick"], capture_output=True, text=True, check=True).stdout
    assert "synthetic" in printed
    assert "Timing matters" in printed


@pytest.mark.parametrize("output", ["a.h5", "a.npz"])
def test_memory_does_not_grow_with_one_long_unsorted_recording(tmp_path, monkeypatch, output):
    monkeypatch.setattr(spool, "BLOCK_EVENTS", 2**14)
    monkeypatch.setattr(spool, "HELD_EVENTS", 2**14)
    peaks = []
    for n_events in (2**16, 2**16, 2**19):  # the first run pays for imports
        records = np.zeros((n_events, 2), "<u4")
        records[:, 0] = np.random.default_rng(0).permutation(n_events)
        saved(tmp_path / "a.dat", dat([]) + records.tobytes())
        tracemalloc.start()
        es.convert("a.dat", output, downsample=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
    assert np.array_equal(es.read(output).times, np.arange(n_events) / 1000)


def test_the_options_show_in_the_signature_and_the_help():
    for function in es.read, es.open, es.convert:
        names = inspect.signature(function).parameters
        assert set(es.ReadOptions.__annotations__) < set(names)
        assert [name for name in names if f" {name}: " not in function.__doc__] == []
