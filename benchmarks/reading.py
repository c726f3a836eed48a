"""Reading beside tonic, and the memory that conversion needs.

    python benchmarks/reading.py speed [--nmnist NMNIST/Train]     # needs tonic in the same environment
    python benchmarks/reading.py memory [--events 10 100] [--to .h5 .parquet]

Both sides run in this process on one thread, on files in the page cache, and their events are checked against each
other. Without --nmnist, and for the other formats, the files are synthetic, with the sizes of real ones.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import eventsim as es

RANDOM = np.random.default_rng(0)
BATCH = 100


def best_times(*jobs, repeats=7):
    """The least time of each job, taking turns so that a busy machine slows them alike."""
    times = np.zeros((repeats, len(jobs)))
    for row in times:
        for i, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            row[i] = time.perf_counter() - start
    return times.min(axis=0)


def report(name, per, count, ours, theirs):
    mine, peer = best_times(ours, theirs) / count * 1e6
    print(f"{name:<36} {mine:>9.1f} {peer:>9.1f}  µs per {per:<13} {peer / mine:>5.1f}x")


def make_nmnist(folder, n_samples=1000, n_events=4100):
    for i in range(n_samples):
        records = np.zeros(n_events, [("x", "u1"), ("rest", ">u4")])
        records["x"], y, on = RANDOM.integers(0, [[34], [34], [2]], (3, n_events))
        records["rest"] = y << 24 | on << 23 | np.sort(RANDOM.integers(300_000, size=n_events))
        (folder / str(i % 10)).mkdir(parents=True, exist_ok=True)
        records.tofile(folder / str(i % 10) / f"{i:05}.bin")
    return folder


def make_shd(path, n_samples=500, n_events=8000):
    path.parent.mkdir(parents=True)
    with h5py.File(path, "w") as file:
        times = file.create_dataset("spikes/times", n_samples, h5py.vlen_dtype(np.float16))
        units = file.create_dataset("spikes/units", n_samples, h5py.vlen_dtype(np.uint16))
        for i in range(n_samples):
            times[i], units[i] = np.sort(RANDOM.uniform(0, 0.7, n_events)), RANDOM.integers(700, size=n_events)
        file["labels"] = np.arange(n_samples) % 20
    return path


def make_aedat2(path, n_events):
    x, y, on = RANDOM.integers(0, [[346], [260], [2]], (3, n_events))
    header = b"#!AER-DAT2.0\r\n# Creation time: System.currentTimeMillis() 1\r\n# AEChip: Davis346red\r\n"
    records = np.stack([y << 22 | x << 12 | on << 11, np.arange(n_events)], axis=1)
    path.write_bytes(header + b"#End Of ASCII Header\r\n" + records.astype(">u4").tobytes())
    return path


def make_aedat3(path, n_events, size=1000):
    x, y, on = RANDOM.integers(0, [[128], [128], [2]], (3, n_events))
    records = np.stack([x << 17 | y << 2 | on << 1 | 1, np.arange(n_events)], axis=1).astype("<u4")
    packets = (
        struct.pack("<hhiiiiii", 1, 1, 8, 4, 0, size, size, size) + each.tobytes()
        for each in records.reshape(-1, size, 2)
    )
    path.write_bytes(b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n" + b"".join(packets))
    return path


def compare_batches(name, spikes, path, read_one, sensor, dt):
    """A shuffled pass: from our file to the clocked backend's input, against tonic's reading and binning."""
    import tonic

    from eventsim.backends.clocked.inputs import binned

    es.write(path, spikes)
    stored, order = es.open(path), RANDOM.permutation(len(spikes))
    to_frame = tonic.transforms.ToFrame(sensor, time_window=1000 * dt, include_incomplete=True)
    assert stored[order[:BATCH]].load() == spikes[order[:BATCH]]
    report(
        f"{name}: shuffled batch at {dt:g} ms", "sample", len(spikes),
        lambda: [binned(stored[order[i : i + BATCH]], dt) and None for i in range(0, len(order), BATCH)],
        lambda: [to_frame(read_one(i)) is None for i in order],
    )  # fmt: skip


def speed(folder, nmnist):
    import tonic
    from tonic.datasets.hsd import HSD

    print(f"{'':<36} {'eventsim':>9} {'tonic':>9}")
    nmnist = nmnist or make_nmnist(folder / "nmnist")
    files = [str(path) for path in sorted(nmnist.glob("*/*.bin"))]

    def read_nmnist(i):
        return tonic.io.read_mnist_file(files[i], tonic.datasets.NMNIST.dtype)

    spikes = es.read(nmnist)
    assert np.array_equal(es.to_tonic(spikes[-1])[0], read_nmnist(-1))
    report(
        "N-MNIST folder",
        "sample",
        len(files),
        lambda: es.read(nmnist),
        lambda: list(map(read_nmnist, range(len(files)))),
    )
    compare_batches("N-MNIST", spikes, folder / "nmnist.h5", read_nmnist, (34, 34, 2), 10.0)

    path = make_shd(folder / "shd" / "shd.h5")
    sounds = HSD.__new__(HSD)  # its constructor would download the data set
    vars(sounds).update(location_on_system=path.parent, data_filename=path.name, transform=None, target_transform=None)
    spikes = es.read(path)
    assert np.array_equal(np.floor(spikes[3].times * 1000), sounds[3][0]["t"])
    report("SHD file", "sample", len(spikes), lambda: es.read(path), lambda: [sounds[i] for i in range(len(spikes))])
    compare_batches("SHD", spikes, folder / "shd.h5", lambda i: sounds[i][0], (700, 1, 1), 10.0)

    cameras = {"AEDAT 2.0": (make_aedat2, tonic.io.read_davis_346), "AEDAT 3.1": (make_aedat3, read_aedat3_by_tonic)}
    for name, (make, read) in cameras.items():
        path = make(folder / "camera.aedat", 2_000_000)
        assert np.array_equal(es.to_tonic(es.read(path))[0]["x"], read(str(path))[-1]["x"])
        report(
            name, "1,000 events", 2000, lambda path=path: es.read(path), lambda path=path, read=read: read(str(path))
        )


def read_aedat3_by_tonic(path):
    """As ``tonic.io.read_dvs_ibm``, which fails in tonic 1.7 on the result of its own header reader."""
    from tonic import io

    records = io.get_aer_events_from_file(path, *io.read_aedat_header_from_file(path)[:2])
    address = records["address"]
    x, y, on = (address >> 17) & 0x1FFF, (address >> 2) & 0x1FFF, (address >> 1) & 1
    return [io.make_structured_array(x, y, records["timeStamp"], on)]


def memory(folder, sizes, suffixes):
    """One long camera recording, so that no batching by samples can help, with a little disorder to sort."""
    for millions in sizes:
        with (source := folder / "camera.dat").open("wb") as file:
            file.write(b"% Version 2\n% Width 640\n% Height 480\n\x0c\x08")
            for first in range(0, millions * 10**6, 10**5):
                x, y, on, late = RANDOM.integers(0, [[640], [480], [2], [3]], (4, 10**5))
                np.stack([first + np.arange(10**5) + late, on << 28 | y << 14 | x], axis=1).astype("<u4").tofile(file)
        for suffix in suffixes:
            start, output = time.perf_counter(), folder / f"out{suffix}"
            job = subprocess.Popen(
                [sys.executable, "-m", "eventsim", "convert", source, output], stdout=subprocess.PIPE
            )
            _, status, usage = os.wait4(job.pid, 0)
            assert status == 0
            assert f"kept: {millions * 10**6:,}" in job.stdout.read().decode()
            seconds = time.perf_counter() - start
            print(f"{millions:>4} million events to {suffix:<9} {usage.ru_maxrss / 1024:>5.0f} MiB {seconds:>6.1f} s")
            output.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--nmnist", type=Path, help="a folder with one folder of recordings per digit")
    parser.add_argument("--events", type=int, nargs="+", default=[10, 100], help="in millions")
    parser.add_argument("--to", nargs="+", default=[".h5"], help="output suffixes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "speed":
            speed(Path(scratch), arguments.nmnist)
        else:
            memory(Path(scratch), arguments.events, arguments.to)
