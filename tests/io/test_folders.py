import shutil

import numpy as np
import pytest
from recordings import dat, events_of, gzipped, idx, nmnist, pixels_of, saved, shd

import eventsim as es

pytestmark = pytest.mark.usefixtures("any_size")


@pytest.fixture
def digits(tmp_path):
    for part in ("Train", "Test"):
        for label, name, count in ((2, "10", 1), (2, "9", 0), (10, "1", 5)):
            saved(tmp_path / "digits" / part / str(label) / f"{name}.bin", nmnist([(i, 1, 2, 1) for i in range(count)]))
    saved(tmp_path / "digits" / "Train" / ".DS_Store", b"\0")
    saved(tmp_path / "digits" / "Train" / "README.txt", "about")
    return tmp_path / "digits"


def test_class_folders(digits):
    spikes = es.read(digits / "Train")
    assert (spikes.labels.tolist(), spikes.counts.tolist(), spikes.resolution) == ([2, 2, 10], [0, 1, 5], 0.001)
    assert set(spikes.units) == {np.ravel_multi_index((1, 2, 1), (2, 34, 34))}


def test_zips(digits, tmp_path):
    expected = es.read(digits / "Train")
    assert es.read(shutil.make_archive(tmp_path / "train", "zip", digits, "Train")) == expected
    assert es.read(f"{shutil.make_archive(tmp_path / 'both', 'zip', digits)}/Test") == expected


def test_training_and_test_data_are_not_mixed(digits):
    with pytest.raises(es.FormatError, match=r"several data sets \(Test, Train\)"):
        es.read(digits)


def test_an_earlier_output_in_the_folder_is_not_taken_for_a_sample(tmp_path):
    saved(tmp_path / "a.dat", dat([(5, 63, 1, 1)]))
    es.convert(tmp_path, tmp_path / "out.h5")
    with pytest.raises(es.FormatError, match=r"mixes \.dat and \.h5"):
        es.read(tmp_path)


def test_the_bad_file_among_many_is_named(digits):
    saved(digits / "Train" / "2" / "77.bin", nmnist([(1, 90, 2, 1)]))
    with pytest.raises(es.FormatError, match=r"77\.bin.*x=90"):
        es.read(digits / "Train")


def test_sensors_of_different_sizes_keep_their_pixels(tmp_path):
    saved(tmp_path / "set" / "car" / "a.dat", dat([(5, 63, 1, 1)]))
    saved(tmp_path / "set" / "background" / "b.dat", dat([(6, 1, 99, 0)], "% Width 10\n% Height 100\n"))
    spikes = es.read(tmp_path / "set")
    assert (spikes.labels.tolist(), pixels_of(spikes)) == (["background", "car"], [(6, 1, 99, 0), (5, 63, 1, 1)])
    assert es.read(shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")) == spikes


def test_tables_agree_on_their_units(tmp_path):
    saved(tmp_path / "left" / "1.csv", "unit,time_ms\nb,1\nc,2\n")
    saved(tmp_path / "right" / "1.csv", "unit,time_ms\na,3\nc,4\n")
    spikes = es.read(tmp_path)
    assert spikes.unit_ids[spikes.units].tolist() == ["b", "c", "a", "c"]


def test_shd_plain_zipped_and_gzipped(tmp_path):
    path = shd(tmp_path / "shd.h5", [([0.5, 0.25], [699, 3]), ([], []), ([1.0], [0])], [2, 0, 1])
    spikes = es.read(path)
    assert events_of(spikes) == [(0, 250, 3), (0, 500, 699), (2, 1000, 0)]
    assert (spikes.n_units, spikes.labels.tolist(), spikes.class_names) == (700, [2, 0, 1], ("zero", "one", "two"))
    assert es.open(shutil.make_archive(tmp_path / "shd.h5", "zip", tmp_path, "shd.h5")) == spikes
    assert es.open(saved(tmp_path / "shd.h5.gz", gzipped(path.read_bytes()))) == spikes


@pytest.mark.parametrize("encoding", [None, "rate", "direct"])
def test_images_become_spikes(tmp_path, encoding):
    images = np.zeros((2, 3, 4))
    images[1, 2, 1] = 255
    saved(tmp_path / "t-labels-idx1-ubyte", idx([4, 9]))
    path = saved(tmp_path / "t-images-idx3-ubyte.gz", gzipped(idx(images)))
    spikes = es.read(path, encoding=encoding)
    assert (spikes.labels.tolist(), spikes.counts[0], set(spikes.units), spikes.n_units) == ([4, 9], 0, {9}, 12)
    assert np.array_equal(es.read_images(path)[0], images / 255)
