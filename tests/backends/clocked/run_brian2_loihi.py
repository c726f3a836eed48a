"""Runs the networks of one JSON file in brian2-loihi, which needs an interpreter of its own, and writes another."""

import json
import sys
from pathlib import Path

import brian2
import brian2_loihi as loihi
import numpy as np


def run(case):
    steps, units = np.nonzero(case["input"])
    groups = {"input": loihi.LoihiSpikeGeneratorGroup(len(case["input"][0]), units, steps)}
    parts, monitors = [], {}
    for name, layer in case["layers"].items():
        groups[name] = group = loihi.LoihiNeuronGroup(
            layer["size"], layer["refractory"], layer["threshold"], layer["decay_v"], layer["decay_i"]
        )
        if layer["bias"]:  # which the emulator lacks
            group.run_regularly(f"v += {layer['bias']} * int(not_refractory)", when="groups", order=1)
        monitors[name] = brian2.SpikeMonitor(group), loihi.LoihiStateMonitor(group, "v")
        parts += monitors[name]
    for link in case["links"]:
        mantissas, delays = np.array(link["mantissas"]), np.array(link["delays"])
        for delay in np.unique(delays).tolist():
            synapses = loihi.LoihiSynapses(
                groups[link["source"]], groups[link["target"]], delay, w_exp=link["exponent"],
                sign_mode=loihi.synapse_sign_mode.MIXED,
            )  # fmt: skip
            sources, targets = np.nonzero(delays == delay)
            synapses.connect(i=sources, j=targets)
            synapses.w = mantissas[sources, targets]
            parts.append(synapses)
    loihi.LoihiNetwork(*groups.values(), *parts).run(len(case["input"]))
    results = {}
    for name, (spikes, voltages) in monitors.items():
        raster = np.zeros(voltages.v.T.shape, int)
        raster[np.round(spikes.t_[:] * 1000).astype(int), spikes.i[:]] = 1
        results[name] = {"spikes": raster.tolist(), "v": voltages.v.T.tolist()}
    return results


if __name__ == "__main__":
    brian2.prefs.codegen.target = "numpy"
    cases = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([run(case) for case in cases]))
