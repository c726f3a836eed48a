"""The experiment of Song, Miller and Abbott in Brian2's C++ mode at 0.1 ms, one thread, timing only the run."""

import sys
import tempfile

import brian2 as b2
import numpy as np

given = dict(np.load(sys.argv[1]))
b2.set_device("cpp_standalone", build_on_run=False)
b2.defaultclock.dt = 0.1 * b2.ms
b2.seed(0)
inputs = b2.PoissonGroup(len(given["weights"]), 15 * b2.Hz)
membrane = "dv/dt = (0.6 * g - 74 - v) / (10 * ms) : 1 \n dg/dt = -g / (5 * ms) : 1"  # in mV
neuron = b2.NeuronGroup(1, membrane, "exact", threshold="v >= -54", reset="v = -60")
neuron.v = -74
traces = "\n".join(f"d{name}/dt = -{name} / (20 * ms) : 1 (event-driven)" for name in ("arrived", "fired"))
synapses = b2.Synapses(
    inputs, neuron, f"w : 1 \n {traces}",
    on_pre="g += w; arrived += 1; w = clip(w - 0.0105 * fired, 0, 1)",
    on_post="fired += 1; w = clip(w + 0.01 * arrived, 0, 1)",
)  # fmt: skip
synapses.connect()
synapses.w = given["weights"]
monitor = b2.SpikeMonitor(neuron)
b2.Network(inputs, neuron, synapses, monitor).run(float(given["duration"]) * b2.ms, namespace={})
with tempfile.TemporaryDirectory() as folder:
    b2.device.build(directory=folder, run=False)
    seconds = []
    for _ in range(2):
        b2.device.run(with_output=False)
        seconds.append(b2.device._last_run_time)
    np.savez(sys.argv[2], seconds=min(seconds), weights=np.array(synapses.w), times=monitor.t / b2.ms)
