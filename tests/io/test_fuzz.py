"""Damaged files give spikes or one message that names them: no other error, no hang, no large allocation."""

import contextlib
import io
import tracemalloc
import zipfile

import numpy as np
import pytest
from recordings import aedat2, aedat3, dat, evt, gzipped, idx, nmnist, packet, phy, saved

import eventsim as es

PIXELS = [(100 * i, i, 2 * i, i % 2) for i in range(12)]
TABLE = "sample,label,time_ms,unit\n0,cat,1.5,7\n0,cat,12.25,3\n1,dog,2.125,42\n"


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


FILES = {
    "a.bin": nmnist(PIXELS),
    "two.aedat": aedat2([(y << 22 | x << 12 | on << 11, t) for t, x, y, on in PIXELS], "DAVIS240C"),
    "three.aedat": aedat3(*[packet([(*event, 1) for event in PIXELS[:4]])] * 3),
    "a.dat": dat(PIXELS),
    "two.raw": evt(2, [8 << 28 | 5, *(on << 28 | x << 11 | y for _, x, y, on in PIXELS)]),
    "three.raw": evt(3, [0x8001, 0x6010, 0x0003, 0x2805, 0x3002, 0x4801, 0x5081] * 4),
    "a.csv": TABLE.encode(),
    "pixels.csv": b"t_us;x;y;p\n1;2;3;1\n4;5;6;0\n",
    "unit.txt": b"time_ms\n1.5\n2.5\n3.5\n",
    "n-1-0.dat": b"# NEST version: 3.8\nsender\ttime_ms\n1\t2.5\n3\t4.5\n",
    "n-2-0.gdf": b"1\t2.5\t\n3\t4.5\t\n",
    "a-images-idx3-ubyte": idx(np.arange(24).reshape(2, 3, 4)),
    "b-images-idx3-ubyte.gz": gzipped(idx(np.arange(24).reshape(2, 3, 4))),
    "a.zip": zipped({"0/a.bin": nmnist(PIXELS), "1/b.bin": nmnist(PIXELS)}),
    "a.npy": npy(np.array([(1.5, 2), (3.5, 4)], [("time_ms", "f8"), ("unit", "i4")])),
    "a.npz": zipped({"time_ms.npy": npy(np.arange(4.0)), "unit.npy": npy(np.arange(4))}),
    "spike_times.npy": npy(np.arange(4)),
}


def damaged(content, random):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at = random.integers(len(content) + 1)
        match random.integers(5):
            case 0:
                del content[at:]
            case 1:
                content[at : at + 1] = random.bytes(1)
            case 2:
                content[at : at + 4] = b"\xff\xff\xff\x7f"
            case 3:
                content[at:at] = [b"9" * 12, b'"', b"\n", b",", b"-", b"\0"][random.integers(6)]
            case 4:
                del content[at : at + random.integers(1, 9)]
    return bytes(content)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FILES)
def test_fuzz(tmp_path, name):
    if name == "spike_times.npy":
        phy(tmp_path, np.arange(4), np.arange(4))
    path, random, refused = saved(tmp_path / name, FILES[name]), np.random.default_rng(0), 0
    assert es.read(path).n_events
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        for _ in range(150):
            try:
                es.read(saved(path, damaged(FILES[name], random)))
            except es.EventsimError as error:
                assert str(tmp_path) in str(error)
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 50e6
    assert refused
