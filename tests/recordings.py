"""Small files built from the formats' specifications, and awkward data to send through them."""

import gzip
import struct

import h5py
import numpy as np

import eventsim as es

EXPORTS = {
    "eventsim": "out.h5",
    "csv": "out.csv",
    "tsv": "out.tsv",
    "parquet": "out.parquet",
    "numpy": "out.npz",
    "nwb": "out.nwb",
    "sonata": "sonata.h5",
    "shd": "shd.h5",
}


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def events_of(spikes):
    """`(sample, time, unit)` of every event."""
    return list(zip(spikes.sample_indices.tolist(), spikes.times.tolist(), spikes.units.tolist(), strict=True))


def pixels_of(spikes):
    """`(µs on the source's clock, x, y, on)` of every event."""
    on, y, x = np.unravel_index(spikes.units, spikes.unit_shape)
    origins = 0 if spikes.origins is None else np.round(spikes.origins * 1000).astype(int)[spikes.sample_indices]
    times = np.round(spikes.times * 1000).astype(int) + origins
    return list(zip(times.tolist(), x.tolist(), y.tolist(), on.tolist(), strict=True))


def assert_same(found, expected):
    """Equal in events and in everything that describes them."""
    if isinstance(expected, es.Log):
        assert list(found) == list(expected)
        assert np.array_equal(found.scores, expected.scores)
        assert np.array_equal(found.decisions, expected.decisions)
        for name in expected:
            assert_same(found[name], expected[name])
        return
    assert found == expected
    for name in ("unit_shape", "unit_ids", "class_names", "origins", "resolution"):
        assert np.array_equal(getattr(found, name), getattr(expected, name)), name


def awkward(seed=0, graded=False, counts=(0, 1, 5, 40, 0), **details):
    """Empty samples first and last, silent units, simultaneous events, and times that use every bit."""
    random = np.random.default_rng(seed)
    samples = [(random.choice(random.uniform(0, 90, 20), n), random.choice([4, 0, 2], n)) for n in counts]
    amplitudes = [random.normal(size=n) for n in counts] if graded else None
    details = {"labels": np.arange(len(counts)) % 3, "duration": 90 + np.arange(len(counts)) / 3} | details
    return es.Spikes.from_samples(samples, n_units=6, amplitudes=amplitudes, **details)


def awkward_log():
    silent = awkward(counts=[0] * 5)
    populations = {"z hidden": awkward(1, unit_shape=(2, 3)), "=silent": silent, "out": awkward(2)}
    return es.Log(populations, np.random.default_rng(0).normal(size=(5, 3)), np.array([0, 1, 1, 0, 2]))


def nmnist(events):
    return b"".join(bytes([x, y]) + (on << 23 | t).to_bytes(3, "big") for t, x, y, on in events)


def aedat2(records, chip="eu.seebetter.ini.chips.davis.DAVIS240C"):
    header = f"#!AER-DAT2.0\r\n# AEChip: {chip}\r\n".encode()
    return header + b"".join(struct.pack(">II", address, t) for address, t in records)


def packet(events, overflow=0, kind=1, spare=0):
    """An AEDAT 3.1 packet of `(t, x, y, on, valid)`."""
    body = b"".join(struct.pack("<II", x << 17 | y << 2 | on << 1 | valid, t) for t, x, y, on, valid in events)
    counts = (len(events) + spare, len(events), sum(event[-1] for event in events))
    return struct.pack("<hhiiiiii", kind, 1, 8, 4, overflow, *counts) + body + bytes(8 * spare)


def aedat3(*packets):
    return b"#!AER-DAT3.1\r\n#Format: RAW\r\n#Source 1: DVS128\r\n#!END-HEADER\r\n" + b"".join(packets)


def dat(events, header="% Width 64\n% Height 48\n"):
    body = b"".join(struct.pack("<II", t, on << 28 | y << 14 | x) for t, x, y, on in events)
    return f"% Version 2\n{header}".encode() + b"\x0c\x08" + body


def evt(version, words):
    header = f"% evt {version}.0\n% geometry 64x48\n".encode()
    return header + np.array(words, "<u4" if version == 2 else "<u2").tobytes()


def idx(values):
    values = np.asarray(values, np.uint8)
    return bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()


def gzipped(content):
    return gzip.compress(content, mtime=0)


def shd(path, samples, labels):
    with h5py.File(path, "w") as file:
        times = file.create_dataset("spikes/times", len(samples), h5py.vlen_dtype(np.float16))
        units = file.create_dataset("spikes/units", len(samples), h5py.vlen_dtype(np.uint16))
        for i, sample in enumerate(samples):
            times[i], units[i] = sample
        file["labels"] = np.array(labels, np.uint16)
        file["extra/keys"] = np.array([b"zero", b"one", b"two"])
    return path


def nwb(path, units, trials=None, observed=None):
    """`units` has the times in seconds by id, `trials` the columns, and `observed` a list of intervals per unit."""
    with h5py.File(path, "w") as file:
        file.attrs["nwb_version"] = "2.7.0"
        file["units/id"] = list(units)
        for name, rows in {"spike_times": list(units.values()), "obs_intervals": observed}.items():
            if rows is not None:
                file[f"units/{name}"] = np.concatenate(rows, dtype=float)
                file[f"units/{name}_index"] = np.cumsum([len(row) for row in rows]).astype(np.uint8)
        for name, column in (trials or {}).items():
            file[f"intervals/trials/{name}"] = column
        if trials:
            file["intervals/trials/id"] = np.arange(len(trials["start_time"]))
    return path


def phy(folder, samples, clusters, params="sample_rate = 30000.\n"):
    saved(folder / "params.py", params)
    np.save(folder / "spike_times.npy", samples)
    np.save(folder / "spike_clusters.npy", clusters)
    return folder
