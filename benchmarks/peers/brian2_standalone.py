"""Brian2 as C++ standalone at 0.1 ms, one thread, timing only the run."""

import sys
import tempfile

import brian2 as b2
import numpy as np
from workloads import TAU_M, TAU_S, V0, synapses

workload = dict(np.load(sys.argv[1]))
b2.set_device("cpp_standalone", build_on_run=False)
b2.defaultclock.dt = 0.1 * b2.ms
equations = f"""
dv/dt = (g - (v - {workload["rest"]})) / ({TAU_M} * ms) : 1 (unless refractory)
dg/dt = -g / ({TAU_S} * ms) : 1
"""
refractory = float(workload["refractory"]) * b2.ms
neurons = b2.NeuronGroup(
    int(workload["size"]), equations, "exact", threshold="v >= 1", reset="v = 0", refractory=refractory
)
neurons.v = workload["v_init"]
monitor = b2.SpikeMonitor(neurons)
network = b2.Network(neurons, monitor)
for is_input, sources, targets, weights in synapses(workload):
    source = neurons
    if is_input:
        source = b2.SpikeGeneratorGroup(int(workload["n_inputs"]), workload["units"], workload["times"] * b2.ms)
        network.add(source)
    link = b2.Synapses(source, neurons, "w : 1", on_pre="g += w", delay=float(workload["delay"]) * b2.ms)
    link.connect(i=sources, j=targets)
    link.w = weights * V0 * (TAU_M - TAU_S) / TAU_S
    network.add(link)
network.run(float(workload["duration"]) * b2.ms)
with tempfile.TemporaryDirectory() as folder:
    b2.device.build(directory=folder, run=False)
    seconds = []
    for _ in range(5):
        b2.device.run(with_output=False)
        seconds.append(b2.device._last_run_time)
    np.savez(sys.argv[2], seconds=min(seconds), times=monitor.t / b2.ms, units=np.array(monitor.i))
