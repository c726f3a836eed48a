"""Damage to a file that eventsim wrote is either seen or harmless."""

import itertools
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from recordings import EXPORTS, assert_same, awkward, awkward_log, saved

import eventsim as es
from eventsim.io.damage import errors_naming, from_json
from eventsim.io.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def flipped(path, count):
    """The file with one bit flipped, at random and all over the first heap of text, where HDF5 can hang."""
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    heap = whole.find(b"GCOL")
    for place in [*rng.integers(len(whole), size=count), *(range(heap, heap + 300, 4) if heap > 0 else ())]:
        content = bytearray(whole)
        content[place] ^= 1 << rng.integers(8)
        path.unlink()
        yield saved(path, bytes(content))


def refusals(path, count, check):
    refused = 0
    for damaged in flipped(path, count):
        try:
            check(damaged)
        except es.FormatError:
            refused += 1
    return refused


@pytest.mark.parametrize("to", ["eventsim", "csv", "parquet", "numpy"])
def test_a_flipped_bit_never_changes_a_log(tmp_path, to):
    es.write(path := tmp_path / EXPORTS.get(to, "a.h5"), log := awkward_log(), to=to)
    expected = es.read(path)
    assert refusals(path, 150, lambda damaged: assert_same(es.read(damaged), expected)) > 10
    assert dict(expected) == dict(log)


def test_a_flipped_bit_never_changes_a_model(tmp_path):
    model = es.Tempotron(max_epochs=2, random_state=0).fit(es.generate.moving_shapes(12, seed=0))
    es.save(path := tmp_path / "a.h5", model)

    def check(damaged):
        loaded = es.load(damaged)
        assert fingerprint(loaded.network_, loaded.history_) == fingerprint(model.network_, model.history_)

    assert refusals(path, 150, check) > 50


def test_a_sample_read_by_itself_is_checked_too(tmp_path):
    es.write(path := tmp_path / "a.h5", spikes := es.generate.poisson(50, 100, 200.0, 200.0, seed=0))
    content = bytearray(path.read_bytes())
    content[content.index(spikes[40].times[5:7].tobytes())] ^= 1
    opened = es.open(saved(path, bytes(content)))
    assert opened[0].load() == spikes[0]
    with pytest.raises(es.FormatError, match="corrupted"):
        opened[40].load()


def test_a_csv_cut_within_its_last_number_is_refused(tmp_path):
    es.write(path := tmp_path / "a.csv", es.Spikes.from_samples([([1.0, 123.456], [0, 1])], duration=200.0))
    with pytest.raises(es.FormatError, match="cut off or changed"):
        es.read(saved(path, path.read_bytes()[:-6]))


@pytest.mark.parametrize("fault", [TypeError, IndexError, KeyError, ValueError, RuntimeError, OverflowError])
@pytest.mark.parametrize("to", EXPORTS)
def test_our_own_faults_are_not_called_damage(tmp_path, monkeypatch, fault, to):
    def faulty(*arguments, **keywords):
        raise fault("ours")

    es.write(path := tmp_path / EXPORTS[to], awkward(), to=to)
    monkeypatch.setattr(es.Spikes, "_set_details", faulty)
    with pytest.raises(fault, match=r"^'?ours"):
        es.read(path)


def test_what_a_file_lacks_is_damage(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for part in (lambda: file["a"], lambda: file.attrs["a"], lambda: json.loads("{"), lambda: from_json("{}")["a"]):
            with pytest.raises(es.FormatError, match=r"a\.h5 is cut off or corrupted"), errors_naming("a.h5"):
                part()


@pytest.mark.parametrize("to", ["nwb", "sonata", "shd"])
def test_an_export_with_an_array_removed_or_shortened_is_refused(tmp_path, to):
    es.write(path := tmp_path / EXPORTS[to], spikes := awkward(graded=True), to=to)
    whole, names = path.read_bytes(), []
    with h5py.File(path) as file:
        file.visititems(lambda name, node: names.append(name) if getattr(node, "shape", ()) == (46,) else None)
    for name, is_removed in itertools.product(names, (True, False)):
        with h5py.File(saved(path, whole), "r+") as file:
            values = file.pop(name)[:-1]
            file.update({} if is_removed else {name: values})
        with pytest.raises(es.FormatError):
            es.read(path)
    assert (len(names) > 1, es.read(saved(path, whole))) == (True, spikes)


@pytest.mark.parametrize("name", ["tempotron", "multispike", "ell"])
def test_a_flipped_bit_in_a_classifier_of_version_1_is_damage_or_unseen(tmp_path, name):
    """These files have no checksums, so the damage reaches the classifier's own arguments."""
    whole = (Path(__file__).parents[1] / "stored" / "v1" / f"{name}.h5").read_bytes()
    assert refusals(saved(tmp_path / "a.h5", whole), 60, es.load) > 10
    with pytest.raises(es.FormatError, match=r"a\.h5: it is corrupted.*thresholt"):
        es.load(saved(tmp_path / "a.h5", whole.replace(b'"threshold"', b'"thresholt"')))


@pytest.mark.parametrize("damaged", [np.zeros((2, 2), np.float32), np.zeros((4, 8), "S4")])
def test_an_array_that_does_not_fit_its_classifier_is_damage(tmp_path, damaged):
    whole = (Path(__file__).parents[1] / "stored" / "v1" / "ell.h5").read_bytes()
    with h5py.File(path := saved(tmp_path / "a.h5", whole), "r+") as file:
        del file["classifier/arrays/0.encoder.weight"]
        file["classifier/arrays/0.encoder.weight"] = damaged
    with pytest.raises(es.FormatError, match="corrupted"):
        es.load(path)
