"""Each command and each public function, on a small and a large input that nothing was tuned to.

    python benchmarks/everything.py

The inputs are Poisson events from a 24 x 20 sensor at 12 Hz for 400 ms: 20 samples, and 2,000. `fetch` is left out,
since it is a download followed by `convert`. Kernels are compiled beforehand.
"""

import contextlib
import tempfile
import time
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import row, run_command, shown, table
from scipy.io import wavfile

import eventsim as es

COMMANDS = [
    "--help",
    "info data.h5",
    "convert data.h5 out.parquet",
    "train eventprop data.h5 -o m.h5 --epochs 2",
    "train tempotron data.h5 -o m.h5 --epochs 2",
    "train multispike data.h5 -o m.h5 --epochs 2",
    "train ell data.h5 -o m.h5 --epochs 2",
    "run tempotron.h5 data.h5 -o log.h5",
    "run ell.h5 data.h5 -o log.h5 --backend clocked",
    "compare tempotron.h5 data.h5 --dt 2 -o report.html",
    "retrain tempotron.h5 data.h5 --dt 10 --weight-bits 4 --epochs 1 -o m.h5",
    "convert sounds out.h5",
    "plot data.h5 -o out.png",
]


def calls(n_samples):
    """Everything to time, by name. Files go to the working folder."""
    rng = np.random.default_rng(n_samples)
    data = es.generate.poisson(n_samples, 960, 12.0, 400.0, rng)
    data = data.replace(labels=np.arange(n_samples) % 4, unit_shape=(2, 20, 24))
    long, images = es.generate.poisson(1, 960, 12.0, 400.0 * n_samples, rng), rng.random((n_samples, 20, 24)) ** 4
    kinds = (es.Tempotron, es.MultiSpikeTempotron, es.ELL, es.EventProp)
    tempotron, multispike, ell, eventprop = (kind(max_epochs=2, random_state=0).fit(data) for kind in kinds)
    changes = [es.augment.Shift(2), es.augment.Drop(0.1), es.augment.Jitter(1.0), es.augment.Stretch(0.1)]
    wired = {"all": es.Population(10 * n_samples)}
    es.write("data.h5", data)
    es.save("tempotron.h5", tempotron)
    es.save("ell.h5", ell)
    Path("images-idx3-ubyte").write_bytes(
        b"\0\0\x08\x03" + np.array(images.shape, ">u4").tobytes() + bytes(images.size)
    )
    log, jittered = es.simulate(tempotron, data), es.generate.jitter(data, 1.0, rng)
    traced = es.simulate(tempotron, data, record=["out"], record_times=np.arange(400))
    pairs, tonic, dense = [(s.times, s.units) for s in data], es.to_tonic(data), es.to_dense(data, 10.0)
    few = data[: n_samples // 20]
    neo, report, block = es.to_neo(few), es.compare(tempotron, data, dt=[2.0]), es.Block(960, 256, 4)
    plain = es.Network(
        960,
        {"out": es.Population(n_samples, es.LIF(reset=0.0))},
        [es.Connection("input", "out", rng.random((960, n_samples)))],
    )

    waves, clocked = rng.normal(size=(n_samples, 6400)).cumsum(axis=1), es.Trainable(eventprop, dt=10.0)
    Path("sounds").mkdir()
    for k, wave in enumerate(waves):
        wavfile.write(f"sounds/{k % 4}_{k}.wav", 16000, wave.astype(np.float32))
    weights, rule = rng.random((960, 20)) / 200, es.synapses.triplet()
    adex, plastic = (
        es.Network(960, {"out": es.Population(20, cell)}, [es.Connection("input", "out", weights, **options)])
        for cell, options in ((es.neurons.adex(), {"onto": "g_e"}), (es.LIF(), {"plasticity": rule}))
    )

    def drawn(draw, *arguments):
        return lambda: (es.plot.save("out.png", draw(*arguments)), plt.close("all"))

    timed = {
        "Spikes.from_samples": lambda: es.Spikes.from_samples(pairs, 960, 400.0),
        "spikes[shuffled]": lambda: data[rng.permutation(n_samples)],
        "Spikes.snapped": lambda: data.snapped(1.0),
        "Connection and Network": lambda: es.Network(
            960, plain.populations, [es.Connection("input", "out", plain.connections[0].weights)]
        ),
        "open": lambda: es.open("data.h5"),
        "convert": lambda: es.convert("data.h5", "converted.npz"),
        "read_images": lambda: es.read_images("images-idx3-ubyte"),
    }
    for name, to in [(f"a.{suffix}", None) for suffix in ("h5", "csv", "parquet", "npz", "nwb")] + [
        (f"{to}.h5", to) for to in ("sonata", "shd")
    ]:
        timed[f"write, {to or name[2:]}"] = lambda name=name, to=to: es.write(name, data, to)
        timed[f"read, {to or name[2:]}"] = lambda name=name: es.read(name)
    return timed | {
        "save and load": lambda: (es.save("plain.h5", plain), es.load("plain.h5")),
        "cut_trials": lambda: es.cut_trials(long, 400.0 * np.arange(n_samples), window=(0, 300)),
        "cut_periods": lambda: es.cut_periods(long, 400.0).load(),
        "cut_window": lambda: es.cut_window(data, 100, 300).load(),
        "select_units": lambda: es.select_units(data, range(0, 960, 2)).load(),
        "crop": lambda: es.crop(data, 2, 2, 16, 16).load(),
        "downsample": lambda: es.downsample(data, 2).load(),
        "merge_polarities": lambda: es.merge_polarities(data).load(),
        "drop_empty, split and join": lambda: es.join(es.split(es.drop_empty(data), 0.2)).load(),
        "to_dense": lambda: es.to_dense(data, 10.0),
        "to_tensor by Collate": lambda: es.Collate(10.0)(list(data)),
        "from_dense": lambda: es.from_dense(dense, 10.0),
        "to_tonic": lambda: es.to_tonic(data),
        "from_tonic": lambda: es.from_tonic(tonic, (24, 20, 2)),
        "to_neo, a twentieth": lambda: es.to_neo(few),
        "from_neo, a twentieth": lambda: es.from_neo(neo),
        "encode.latency": lambda: es.encode.latency(images),
        "encode.rate": lambda: es.encode.rate(images),
        "encode.direct": lambda: es.encode.direct(images),
        "encode.audio": lambda: es.encode.audio(waves, 16000.0),
        "encode.delta": lambda: es.encode.delta(waves, 16000.0, 5.0),
        "generate.poisson": lambda: es.generate.poisson(n_samples, 960, 12.0, 400.0),
        "generate.jitter": lambda: es.generate.jitter(data, 2.0),
        "generate.latency_patterns": lambda: es.generate.latency_patterns(n_samples),
        "generate.embedded_features": lambda: es.generate.embedded_features(n_samples),
        "generate.moving_shapes": lambda: es.generate.moving_shapes(n_samples),
        "EventProp.fit, 2 epochs": lambda: eventprop.fit(data),
        "EventProp.predict": lambda: eventprop.predict(data),
        "Trainable, forward and back": lambda: es.Trainable(eventprop)(data).scores.sum().backward(),
        "Trainable at 10 ms, forward and back": lambda: clocked(data).scores.sum().backward(),
        "retrain, 1 epoch": lambda: es.retrain(eventprop, data, dt=10.0, weight_bits=4, max_epochs=1, show=str),
        "BinnedLogistic.fit": lambda: es.BinnedLogistic().fit(data),
        "all augmentations": lambda: [change(data) for change in changes],
        "Wiring.with_probability": lambda: es.Wiring(wired).with_probability("all", "all", 0.02, 0.1, delay=1.0),
        "Tempotron.fit, 2 epochs": lambda: tempotron.fit(data),
        "Tempotron.predict": lambda: tempotron.predict(data),
        "MultiSpikeTempotron.fit, 2 epochs": lambda: multispike.fit(data),
        "MultiSpikeTempotron.predict": lambda: multispike.predict(data),
        "ELL.fit, 2 epochs": lambda: ell.fit(data),
        "ELL.predict": lambda: ell.predict(data),
        "Block on dense batches": lambda: [
            block(*es.Collate(10.0)([batch])) for batch in data.batches(max_samples=100)
        ],
        "simulate a tempotron, event": lambda: es.simulate(tempotron, data),
        "simulate a tempotron, 1 ms": lambda: es.simulate(tempotron, data, "clocked", dt=1.0),
        "simulate ELL, event": lambda: es.simulate(ell, data, "event"),
        "simulate 20 AdEx neurons, event": lambda: es.simulate(adex, data),
        "simulate 20 AdEx neurons, 1 ms": lambda: es.simulate(adex, data, "clocked", dt=1.0),
        "simulate 20 neurons with a triplet rule": lambda: es.simulate(plastic, data),
        "simulate_to_file": lambda: es.simulate_to_file("log.h5", tempotron, data),
        "Stream.play": lambda: list(es.Stream(multispike.network_).play(long)),
        "compare at 2 ms": lambda: es.compare(tempotron, data, dt=[2.0]),
        "compare_logs": lambda: es.compare_logs(data, jittered),
        "Report.save": lambda: report.save("report.html"),
        "plot.raster": drawn(es.plot.raster, data),
        "plot.frames": drawn(es.plot.frames, data),
        "plot.voltages": drawn(es.plot.voltages, traced),
        "plot.tempotron": drawn(es.plot.tempotron, tempotron, data[0]),
        "plot.weights": drawn(es.plot.weights, ell),
        "plot.learning_curve": drawn(es.plot.learning_curve, ell),
        "plot.confusion": drawn(es.plot.confusion, log),
    }


def seconds_of(call, warms_up):
    if warms_up:
        call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


plt.switch_backend("agg")
warnings.filterwarnings("ignore", ".* has not learned")  # the labels mean nothing
results = {}
for size in (20, 2000):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, call in calls(size).items():
            results.setdefault(f"`{name}`", []).append(seconds_of(call, size == 20))
        for command in COMMANDS:
            seconds = min(run_command(command, folder)[0] for _ in range(2 if size == 20 else 1))
            results.setdefault(f"`eventsim {command}`", []).append(seconds)
table("Call", "92,000 events", "9.2 million events")
for name, timings in results.items():
    row(name, *map(shown, timings))
