"""Files that cameras, rigs and simulators really wrote."""

import json
import tarfile

import numpy as np
import pytest
from recordings import aedat3, packet, pixels_of, saved

import eventsim as es

pytestmark = pytest.mark.filterwarnings("ignore:the file states no sensor size")


@pytest.fixture
def real(shared):
    return shared / "data" / "formats"


@pytest.mark.parametrize(
    ("name", "count", "on", "first", "last", "shape"),
    [
        ("nmnist_bin/sample_nmnist.bin", 4325, 2145, 654, 311_175, (2, 34, 34)),
        ("aedat2/IMU_translBoxes.aedat", 162_771, None, 294_976_755, 297_049_406, (2, 180, 240)),
        ("aedat4/tonic_sample.aedat4", 111_954, 55_023, 1_605_537_493_718_345, 1_605_537_494_308_262, (2, 240, 320)),
        ("evt2/evt2_sample.raw", 539_481, 367_855, 1_317_888, 1_367_888, (2, 480, 640)),
        ("evt3/evt3_sample.raw", 219_596, 115_532, 11_718_656, 11_727_457, (2, 720, 1280)),
        ("prophesee_dat/sample_ncars.dat", 2009, 1350, 0, 99_952, (2, 100, 120)),
    ],
)
def test_cameras(real, name, count, on, first, last, shape):
    spikes = es.read(real / name)
    events = pixels_of(spikes)
    assert (len(events), events[0][0], events[-1][0], spikes.unit_shape) == (count, first, last, shape)
    assert on in (None, sum(event[3] for event in events))


@pytest.mark.parametrize("version", [2, 3])
def test_evt_is_faerys_but_for_the_times_that_it_holds_back(real, version):
    """The EVT3 file has stray time words a few µs ahead, with no event. faery keeps their time for later events."""
    path = real / f"evt{version}" / f"evt{version}_sample.raw"
    decoder = pytest.importorskip("faery.extension").evt.Decoder(path, (1280, 720), None)
    theirs, ours = np.concatenate([packet["events"] for packet in decoder]), np.array(pixels_of(es.read(path)))
    assert np.array_equal(ours[:, 1:].T, [theirs["x"], theirs["y"], theirs["on"]])
    late = theirs["t"].astype(int) - ours[:, 0]
    assert (late.min(), late.max(), np.count_nonzero(late)) == ((0, 0, 0) if version == 2 else (0, 11, 1455))


@pytest.mark.parametrize(
    ("name", "options", "count", "first", "last", "n_units"),
    [
        ("sonata/300_cells_spikes.h5", {}, 13_010, 22.9, 1499.8, 300),
        ("sonata/spikes.old.h5", {}, 124, 136.6, 958.0, 14),
        ("text/sonata_spikes.one_pop.csv", {}, 124, 136.6, 958.0, 14),
        ("nwb/A8604-211122.nwb", {}, 21_354, 28.133, 1_087_352.833, 3),
        ("nwb/it_units_trials.nwb", {}, 61_820, 1.0, 838_982.0, 11),
        ("phy", {}, 314, 1006 / 25, 298_403 / 25, 62),
        ("nest/brunel-py-ex-12502-0.gdf", {}, 1441, 14.5, 998.6, 51),
        ("nest/ms-22-0.dat", {}, 1270, 9.8, 499.5, 21),
        ("nest/steps-23-0.dat", {"rate": 10_000}, 1270, 9.8, 499.5, 21),
    ],
)
def test_units(real, name, options, count, first, last, n_units):
    spikes = es.read(real / name, **options)
    assert (spikes.n_events, spikes.n_units) == (count, n_units)
    assert spikes.times[[0, -1]] == pytest.approx([first, last], abs=1e-3, rel=0)


@pytest.mark.parametrize("damage", [lambda data: data[:500_000], lambda data: data[:1186] + b"\xf0" + data[1187:]])
def test_a_damaged_aedat4_file(real, tmp_path, damage):
    path = saved(tmp_path / "a.aedat4", damage((real / "aedat4" / "tonic_sample.aedat4").read_bytes()))
    with pytest.raises(es.FormatError, match=r"a\.aedat4.*cut off or corrupted"):
        es.read(path)


def test_a_header_without_events(real):
    spikes = es.read(real / "aedat_header_only" / "sample_aedat_header.aedat")
    assert (len(spikes), spikes.n_events, spikes.unit_shape) == (1, 0, (2, 260, 346))


def test_frames_and_motion_are_counted(real):
    with es.accounting() as account:
        es.read(real / "aedat2" / "IMU_translBoxes.aedat")
    assert (account.read, account.kept, account.not_spikes) == (196_608, 162_771, 33_837)


def test_several_populations(real):
    log = es.read(real / "sonata" / "libsonata_spikes.h5")
    assert {name: spikes.n_events for name, spikes in log.items()} == {"All": 5, "empty": 0, "spikes1": 5, "spikes2": 5}
    assert log["All"] == log["spikes1"] == log["spikes2"]
    assert log["All"].times[[0, -1]].tolist() == [0.1, 1.3]


def test_nest_in_steps_and_in_ms(real):
    assert es.read(real / "nest" / "steps-23-0.dat", rate=10_000) == es.read(real / "nest" / "ms-22-0.dat")


def test_info_lists_what_an_nwb_session_can_be_cut_by(real, cli):
    facts = json.loads(cli("info", real / "nwb" / "it_units_trials.nwb", "--json").out)
    assert facts["trials"] == len(es.read(real / "nwb" / "it_units_trials.nwb", align="start_time", window=(0, 1)))
    assert {"stim_on_time", "object"} < set(facts["trial_columns"])


def test_nwb_trials(real):
    with es.accounting() as account:
        trials = es.read(real / "nwb" / "it_units_trials.nwb", align="stim_on_time", window=(0, 500), label="object")
    assert (len(trials), len(set(trials.labels)), account.read, account.kept) == (420, 7, 61_820, trials.n_events)
    assert np.array_equal(trials.times, np.round(trials.times))  # recorded on a 1 ms grid, and still on it
    assert es.read(real / "nwb" / "it_units_trials.nwb", label="object").n_events == 61_820


def test_nmnist(nmnist_folder):
    train, test = es.read(nmnist_folder / "Train"), es.read(nmnist_folder / "Test")
    assert (len(train), train.n_events, len(test), test.n_events) == (1000, 4_133_231, 100, 385_596)
    assert np.unique(train.labels).tolist() == list(range(10))


def test_mnist(shared):
    images, labels = es.read_images(shared / "data" / "mnist" / "t10k-images-idx3-ubyte.gz")
    assert (images.shape, images.dtype, images.min(), images.max()) == ((10_000, 28, 28), np.float32, 0, 1)
    assert labels[:5].tolist() == [7, 2, 1, 0, 4]


def test_locust(shared, tmp_path):
    with tarfile.open(shared / "data" / "locust_al.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    options = {"pattern": "locust20010214_{label}_tetB_u{unit}.txt", "rate": 15_000, "period": 30_000}
    trials = es.read(tmp_path / "locust_al", drop_empty=True, **options)
    assert (trials.n_events, trials.unit_ids.tolist()) == (315_257, list(range(1, 11)))
    assert np.unique(trials.labels, return_counts=True)[1].tolist() == [25, 25, 25, 22, 25]


def test_dvs_gesture_labels(real, tmp_path):
    saved(tmp_path / "u_labels.csv", (real / "dvsgesture_labels" / "user01_natural_labels.csv").read_bytes())
    events = [(t, 1, 2, 1, 1) for t in (53_036_985, 53_036_986, 59_508_469, 177_991_966)]
    gestures = es.read(saved(tmp_path / "u.aedat", aedat3(packet(events))))
    assert gestures.labels.tolist() == [1, 2, 3, 5, 4, 6, 7, 8, 8, 9, 10, 11]
    assert gestures.counts.tolist() == [1, *[0] * 10, 1]
