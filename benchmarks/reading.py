"""Reading beside tonic and beside plain libraries, and the memory that conversion needs.

    python benchmarks/reading.py speed [--nmnist NMNIST/Train]     # needs tonic in the same environment
    python benchmarks/reading.py arrays [--events 0.1 5]           # needs hdf5plugin and openpyxl
    python benchmarks/reading.py memory [--events 10 100] [--to .h5 .parquet] [--source dat|table|raster]

Both sides run in this process on one thread, on files in the page cache, and their events are checked against each
other. Without --nmnist, and for the other formats, the files are synthetic, with the sizes of real ones.
"""

import argparse
import functools
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import scipy.io

import eventsim as es

RANDOM = np.random.default_rng(0)
BATCH = 100


def best_times(*jobs, repeats=7, clock=time.perf_counter):
    """The least time of each job, taking turns so that a busy machine slows them alike."""
    times = np.zeros((repeats, len(jobs)))
    for row in times:
        for i, job in enumerate(jobs):
            start = clock()
            job()
            row[i] = clock() - start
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


def camera_columns(n, first=0):
    x, y, on = RANDOM.integers(0, [[640], [480], [2]], (3, n))
    return {
        "t": np.arange(first, first + n, dtype="u4"),
        "x": x.astype("u2"),
        "y": y.astype("u2"),
        "p": on.astype("u1"),
    }


def array_cases(folder, n):
    """For each layout with about `n` events: its name, its file, our options, and the library's plain read."""
    import hdf5plugin
    import openpyxl
    import python_calamine

    def hdf5(name, arrays, **storage):
        with h5py.File(path := folder / name, "w") as file:
            for key, values in arrays.items():
                file.create_dataset(key, data=values, **(storage if np.ndim(values) else {}))

        def plain():
            with h5py.File(path) as file:
                return [file[key][()] for key in arrays]

        return path, plain

    def mat(name, arrays):
        scipy.io.savemat(path := folder / name, arrays, do_compression=True)
        return path, lambda: scipy.io.loadmat(path)

    def npz(name, arrays, save=np.savez):
        save(path := folder / name, **arrays)
        return path, lambda: list(np.load(path).values())

    camera, in_us, in_s = camera_columns(n), {"time_unit": "us"}, {"time_unit": "s"}
    dsec = {f"events/{name}": values for name, values in camera.items()} | {"t_offset": 10**10}
    yield "DSEC, Blosc", {}, *hdf5("a.h5", dsec, **hdf5plugin.Blosc("zstd", 1, hdf5plugin.Blosc.BITSHUFFLE))
    floats = {f"{name}s": values for name, values in camera.items()} | {"ts": camera["t"] / 1e6}
    yield "HDF5 xs, ys, ts, ps", in_s, *hdf5("a.h5", floats)
    compound = np.rec.fromarrays(
        [camera[name] for name in "xypt"], formats="u2,u2,i2,i8", names="x,y,p,t", aligned=True
    )
    yield "HDF5 compound", {}, *hdf5("a.h5", {"CD/events": compound})
    matrix = np.stack(list(camera.values()), axis=1)
    yield "HDF5 [N, 4], gzip", in_us | {"columns": "t,x,y,p"}, *hdf5("a.h5", {"events": matrix}, compression=1)
    yield "npz, camera", in_us, *npz("a.npz", camera)
    (side := folder / "side").mkdir(exist_ok=True)
    for name, values in camera.items():
        np.save(side / name, values)
    yield "npy side by side", in_us, side, lambda: [np.load(path) for path in side.iterdir()]
    spikes = {"times": np.sort(RANDOM.integers(100 * n, size=n)) / 30_000, "units": RANDOM.integers(100, size=n)}
    yield "npz, times and units", in_s, *npz("a.npz", spikes)
    yield "MAT, times and units", in_s, *mat("a.mat", spikes)
    trains = np.fromiter(np.sort(RANDOM.uniform(0, n / 1000, (100, n // 100))), object)
    yield "MAT, a cell per trial", in_s | {"rows": "sample"}, *mat("a.mat", {"spikes": trains})
    yield "MAT, a cell per unit", in_s, *mat("a.mat", {"spikes": trains})
    with h5py.File(cells := folder / "b.mat", "w", userblock_size=512) as file:
        references = [file.create_dataset(f"#refs#/{i}", data=t[None], compression=3).ref for i, t in enumerate(trains)]
        file["spikes"] = np.array([references], h5py.ref_dtype)
    with cells.open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file")

    def read_cells():
        with h5py.File(cells) as file:
            return [file[reference][()] for reference in file["spikes"][0]]

    yield "MAT 7.3, a cell per trial", in_s | {"rows": "sample"}, cells, read_cells
    words = np.stack(
        [np.ones(n, "u4"), matrix[:, 3] << 28 | matrix[:, 0] % 64 << 22 | matrix[:, 1] << 11 | matrix[:, 2]], 1
    )
    words[::64, 1] = 8 << 28 | matrix[::64, 0] >> 6
    (raw := folder / "a.raw").write_bytes(b"% format EVT21;width=640;height=480\n% end\n" + words.tobytes())
    yield "EVT 2.1, one event a word", {}, raw, lambda: np.fromfile(raw, "u1")
    counts = (RANDOM.integers(50, size=(max(n // 2000, 1), 1000, 100), dtype="u1") == 0).view("u1")
    raster = {"raster": "sample,time,unit", "bin": 1}
    yield "raster, 2% filled, HDF5", raster, *hdf5("a.h5", {"counts": counts})
    yield "raster, 2% filled, packed npz", raster, *npz("a.npz", {"counts": counts}, np.savez_compressed)
    if n <= 10**6:
        np.savetxt(text := folder / "a.txt", matrix / [1e6, 1, 1, 1], ["%.6f", "%d", "%d", "%d"])
        yield "text, t x y p", in_s | {"columns": "t,x,y,p"}, text, lambda: np.loadtxt(text)
        text.write_text(text.read_text(), "utf-16")
        yield "the same in UTF-16", in_s | {"columns": "t,x,y,p"}, text, lambda: np.loadtxt(text, encoding="utf-16")
        np.savetxt(text, np.stack(trains), "%.6f")
        yield "text, a line per trial", in_s | {"rows": "sample"}, text, lambda: np.loadtxt(text)
        np.savetxt(text, np.stack(trains).T, "%.6f")
        yield "text, a column per unit", in_s | {"columns": "unit"}, text, lambda: np.loadtxt(text)
    if n <= 10**5:
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in [tuple(spikes), *zip(*(values.tolist() for values in spikes.values()), strict=True)]:
            sheet.append(row)
        book.save(xlsx := folder / "a.xlsx")
        yield "xlsx", in_s, xlsx, lambda: python_calamine.load_workbook(xlsx).get_sheet_by_index(0).to_python()


def arrays(folder, sizes):
    """By processor time. The library only loads the arrays; we also check, convert, number and sort the events."""
    for millions in sizes:
        print(f"{millions:g} million events{'':<14} eventsim   library")
        for name, options, path, plain in array_cases(folder, n := int(millions * 10**6)):
            assert 0.9 * n < es.read(path, **options).n_events < 1.1 * n
            ours = functools.partial(es.read, path, **options)
            mine, peer = 1000 * best_times(ours, plain, repeats=5 if millions >= 1 else 9, clock=time.process_time)
            print(f"{name:<32} {mine:>6.1f} ms {peer:>6.1f} ms {mine / peer:>5.1f}x", flush=True)


def make_long(folder, kind, millions):
    """A source of one long recording, written a piece at a time, and the options that it needs."""
    firsts = range(0, n := int(millions * 10**6), 10**5)
    if kind == "dat":  # with a little disorder to sort
        with (source := folder / "camera.dat").open("wb") as file:
            file.write(b"% Version 2\n% Width 640\n% Height 480\n\x0c\x08")
            for first in firsts:
                x, y, on, late = RANDOM.integers(0, [[640], [480], [2], [3]], (4, 10**5))
                np.stack([first + np.arange(10**5) + late, on << 28 | y << 14 | x], axis=1).astype("<u4").tofile(file)
        return source, []
    with h5py.File(source := folder / "arrays.h5", "w") as file:
        if kind == "raster":
            counts = file.create_dataset("counts", (n, 10), "u1")
            for first in firsts:
                counts[first : first + 10**5] = np.eye(10, dtype="u1")[RANDOM.integers(10, size=10**5)]
            return source, ["--raster", "time,unit", "--bin", "1"]
        for first in firsts:
            for name, values in camera_columns(10**5, first).items():
                file.require_dataset(f"events/{name}", (n,), values.dtype)[first : first + 10**5] = values
    return source, ["--time-unit", "us"]


def memory(folder, sizes, suffixes, kind):
    """One long recording, so that no batching by samples can help."""
    for millions in sizes:
        source, options = make_long(folder, kind, millions)
        for suffix in suffixes:
            start, output = time.perf_counter(), folder / f"out{suffix}"
            job = subprocess.Popen(
                [sys.executable, "-m", "eventsim", "convert", source, output, *options], stdout=subprocess.PIPE
            )
            _, status, usage = os.wait4(job.pid, 0)
            assert status == 0
            assert f"kept: {int(millions * 10**6):,}" in job.stdout.read().decode()
            seconds = time.perf_counter() - start
            print(f"{millions:>4g} million events to {suffix:<9} {usage.ru_maxrss / 1024:>5.0f} MiB {seconds:>6.1f} s")
            output.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "arrays", "memory"])
    parser.add_argument("--nmnist", type=Path, help="a folder with one folder of recordings per digit")
    parser.add_argument("--events", type=float, nargs="+", help="in millions")
    parser.add_argument("--source", choices=["dat", "table", "raster"], default="dat", help="what to convert")
    parser.add_argument("--to", nargs="+", default=[".h5"], help="output suffixes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "speed":
            speed(Path(scratch), arguments.nmnist)
        elif arguments.what == "arrays":
            arrays(Path(scratch), arguments.events or [0.1, 5])
        else:
            memory(Path(scratch), arguments.events or [10, 100], arguments.to, arguments.source)
