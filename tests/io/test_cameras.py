import sys

import numpy as np
import pytest
from recordings import aedat2, aedat3, dat, evt, nmnist, packet, pixels_of, saved

import eventsim as es

pytestmark = pytest.mark.usefixtures("any_size")


def test_nmnist_overflow_records_delay_later_events_of_their_own_file(tmp_path):
    content = bytes.fromhex("03 04 80 00 0A 00 F0 00 00 00 05 06 00 00 14")
    for name in ("a.bin", "b.bin"):
        saved(tmp_path / name, content)
    with es.accounting() as account:
        assert pixels_of(es.read(tmp_path)) == [(10, 3, 4, 1), (8212, 5, 6, 0)] * 2
    assert (account.read, account.kept, account.not_spikes) == (6, 4, 2)


def test_ncaltech_gets_the_larger_sensor(tmp_path):
    assert es.read(saved(tmp_path / "a.bin", nmnist([(1, 200, 100, 1)]))).unit_shape == (2, 180, 240)


def test_another_kind_of_bin_file_is_refused(tmp_path):
    with pytest.raises(es.FormatError, match="not an N-MNIST"):
        es.read(saved(tmp_path / "a.bin", b"This is a note about the data, and not a recording"))


def test_davis_clock_wraps_and_other_records_are_counted(tmp_path):
    pixel = 20 << 22 | 10 << 12 | 1 << 11
    records = [(pixel, 2**32 - 2), (1 << 31, 2**32 - 1), (1 << 10, 0), (pixel, 3), (pixel, 1)]
    with es.accounting() as account:
        spikes = es.read(saved(tmp_path / "a.aedat", aedat2(records)))
    assert pixels_of(spikes) == [(2**32 + step, 229, 159, 1) for step in (-2, 1, 3)]
    assert account.not_spikes == 2


def test_a_first_event_that_starts_like_a_header_line(tmp_path):
    records = [(ord("#") << 24 | 0x414141 & ~(1 << 10), 5), (0, ord("\n"))]
    assert es.read(saved(tmp_path / "a.aedat", aedat2(records, "Davis346red")), sensor=(1024, 512)).n_events == 2


def test_dvs128_is_turned_as_jaer_shows_it(tmp_path):
    path = saved(tmp_path / "a.aedat", aedat2([(3 << 8 | 5 << 1, 7), (1 << 15, 8)], "ch.unizh.Tmpdiff128"))
    assert pixels_of(es.read(path)) == [(7, 122, 124, 1)]


def test_an_unknown_chip_is_refused(tmp_path):
    with pytest.raises(es.FormatError, match="CochleaAMS1c"):
        es.read(saved(tmp_path / "a.aedat", aedat2([(1, 1)], "CochleaAMS1c")))


def test_aedat3_packets(tmp_path):
    content = aedat3(
        packet([(5, 1, 2, 1, 1), (6, 9, 9, 0, 0)], spare=2),
        packet([(7, 0, 0, 0, 1)], kind=3),
        packet([(4, 127, 126, 0, 1)], overflow=1),
    )
    with es.accounting() as account:
        assert pixels_of(es.read(saved(tmp_path / "a.aedat", content))) == [(5, 1, 2, 1), (2**31 + 4, 127, 126, 0)]
    assert (account.read, account.not_spikes) == (4, 2)


def test_dvs_gesture_by_folder_and_by_list(tmp_path):
    for user in ("user01", "user02"):
        saved(tmp_path / f"{user}.aedat", aedat3(packet([(t, 1, 2, 1, 1) for t in (50, 100, 150, 200, 350)])))
        saved(tmp_path / f"{user}_labels.csv", "class,startTime_usec,endTime_usec\n3,100,200\n11,300,400\n")
    saved(tmp_path / "gesture_mapping.csv", "action,label\nhand_clapping,1\n")
    listing = saved(tmp_path / "trials_to_test.txt", "user02.aedat\n\n")
    with es.accounting() as account:
        gestures = es.read(tmp_path)
    assert (gestures.labels.tolist(), gestures.times.tolist()) == ([3, 11] * 2, [0, 0.05, 0.05] * 2)
    assert (account.read, account.kept, account.outside) == (10, 6, 4)
    assert gestures.class_names == ("", "hand_clapping")
    assert es.read(listing) == gestures[2:]


def test_dat_sorts_backward_times_and_moves_none(tmp_path):
    events = [(100, 1, 2, 1), (40, 63, 47, 0), (120, 0, 0, 0)]
    assert pixels_of(es.read(saved(tmp_path / "a.dat", dat(events)))) == sorted(events)


def test_an_unstated_sensor_is_told_and_can_be_given(tmp_path):
    path = saved(tmp_path / "a.dat", dat([(1, 200, 7, 1)], header=""))
    with pytest.warns(UserWarning, match="304 x 240"):
        assert pixels_of(es.read(path)) == [(1, 200, 7, 1)]
    assert es.read(path, sensor=(201, 8)).unit_shape == (2, 8, 201)


def test_evt2(tmp_path):
    def event(t, x, y, on):
        return on << 28 | t << 22 | x << 11 | y

    last = 2**28 - 1
    words = [
        event(1, 1, 1, 1),
        8 << 28 | last,
        event(9, 1, 2, 1),
        event(3, 4, 5, 0),
        10 << 28,
        8 << 28,
        event(0, 6, 7, 1),
    ]
    with es.accounting() as account:
        spikes = es.read(saved(tmp_path / "a.raw", evt(2, words)))
    assert pixels_of(spikes) == [(last * 64 + 3, 4, 5, 0), (last * 64 + 9, 1, 2, 1), (2**34, 6, 7, 1)]
    assert account.not_spikes == 2  # the trigger, and the event before any time is known


def raw(header, words):
    return "".join(f"% {line}\n" for line in header.split(" / ")).encode() + np.array(words, "<u4").tobytes()


@pytest.mark.parametrize(
    ("header", "high_first"),
    [
        ("format EVT21;height=320;width=320 / end", False),
        ("evt 2.1 / plugin_name hal_plugin_genx320 / system_ID 64", False),
        ("format EVT21;endianness=legacy;height=320;width=320", True),
        ("format EVT21 / geometry 320x320 / endianness little / system_ID 49", False),
        ("evt 2.1 / geometry 320x320 / integrator_name Prophesee / system_ID 49", True),
    ],
)
def test_evt21(tmp_path, header, high_first):
    pairs = [(0, 8 << 28 | 2), (0x80000005, 1 << 28 | 9 << 22 | 32 << 11 | 7), (1, 10 << 28), (2, 11 << 22 | 319)]
    with es.accounting() as account:
        spikes = es.read(saved(tmp_path / "a.raw", raw(header, np.array(pairs)[:, :: -1 if high_first else 1])))
    assert pixels_of(spikes) == [(137, 32, 7, 1), (137, 34, 7, 1), (137, 63, 7, 1), (139, 1, 319, 0)]
    assert (spikes.unit_shape, account.read, account.not_spikes) == ((2, 320, 320), 5, 1)


def test_an_old_header_names_only_its_system(tmp_path):
    words = [8 << 28, 1 << 28 | 5 << 22 | 3 << 11 | 4]
    spikes = es.read(saved(tmp_path / "a.raw", raw("Date 2019-03-01 / system_ID 21", words)))
    assert (pixels_of(spikes), spikes.unit_shape) == ([(5, 3, 4, 1)], (2, 480, 640))
    with pytest.raises(es.FormatError, match="neither a version"):
        es.read(saved(tmp_path / "a.raw", raw("integrator_name Other / system_ID 21", words)))
    with pytest.raises(es.FormatError, match=r"EVT4\) is unsupported"):
        es.read(saved(tmp_path / "a.raw", raw("format EVT4;width=64;height=48", words)))


def test_a_stray_event_is_invalid_but_a_wrong_size_is_refused(tmp_path):
    events = [(1, 64, 2, 1), (2, 63, 47, 0), (3, 0, 48, 1)]
    words = [8 << 28, *(on << 28 | t << 22 | x << 11 | y for t, x, y, on in events)]
    for path in saved(tmp_path / "a.raw", evt(2, words)), saved(tmp_path / "a.dat", dat(events)):
        with es.accounting() as account:
            assert pixels_of(es.read(path)) == [(2, 63, 47, 0)]
        assert (account.read, account.kept, account.not_spikes) == (3, 1, 2)
        with pytest.raises(es.FormatError, match="3 of its 3 events lie outside"):
            es.read(path, sensor=(48, 48))
    with pytest.raises(es.FormatError, match="120 of its 180 events lie outside"):
        es.read(saved(tmp_path / "a.dat", dat(events * 60)))


def test_evt3(tmp_path):
    words = [0x8FFF, 0x6010, 0x0003, 0x2805, 0x8FFF, 0x3002, 0x4801, 0x5081, 0x8000, 0x2001, 0x6002, 0x0004, 0x2009]
    t = 0xFFF010
    vector = [(t, x, 3, 0) for x in (2, 13, 14, 21)]
    expected = [(t, 5, 3, 1), *vector, (2**24, 1, 3, 0), (2**24 + 2, 9, 4, 0)]
    assert pixels_of(es.read(saved(tmp_path / "a.raw", evt(3, words)))) == expected


def test_aedat4_as_faery_writes_it(tmp_path):
    faery = pytest.importorskip("faery")
    events = [(5, 1, 2, 1), (9, 63, 47, 0)]
    faery.events_stream_from_array(np.array(events, faery.EVENTS_DTYPE), (64, 48)).to_file(
        tmp_path / "a.aedat4", zero_t0=False
    )
    assert pixels_of(es.read(tmp_path / "a.aedat4")) == events


def test_aedat4_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "faery.extension", None)
    with pytest.raises(es.EventsimError, match=r"eventsim\[cameras\]"):
        es.read(saved(tmp_path / "a.aedat4", b"#!AER-DAT4.0\r\n"))


def test_a_table_of_pixels_on_unix_time(tmp_path):
    events = [(1_605_537_493_718_345, 4, 0, 1), (1_605_537_493_718_346, 0, 2, 0)]
    np.save(tmp_path / "a.npy", np.array(events, [("t", "i8"), ("x", "u2"), ("y", "u2"), ("p", "?")]))
    spikes = es.read(tmp_path / "a.npy", time_unit="us")
    assert (pixels_of(spikes), spikes.times.tolist(), spikes.unit_shape) == (events, [0, 0.001], (2, 3, 5))
