"""NEST's iaf_psc_exp_ps on one thread, timing only the run.

Its step is the shortest delay, the largest that NEST allows and its fastest.
"""

import sys
import time

import nest
import numpy as np
from workloads import TAU_M, TAU_S, V0, synapses

workload = dict(np.load(sys.argv[1]))
delay, capacitance = float(workload["delay"]), 250.0
nest.verbosity = nest.VerbosityLevel.ERROR
nest.set(resolution=delay, local_num_threads=1)
parameters = {"tau_m": TAU_M, "tau_syn_ex": TAU_S, "tau_syn_in": TAU_S, "C_m": capacitance, "V_th": 1.0, "V_reset": 0.0}
parameters |= {"E_L": float(workload["rest"]), "t_ref": float(workload["refractory"])}
neurons = nest.Create("iaf_psc_exp_ps", int(workload["size"]), parameters)
neurons.V_m = workload["v_init"]
recorder = nest.Create("spike_recorder")
nest.Connect(neurons, recorder, syn_spec={"delay": delay})
for is_input, sources, targets, weights in synapses(workload):
    source = neurons
    if is_input:
        trains = [workload["times"][workload["units"] == unit] for unit in range(workload["n_inputs"])]
        source = nest.Create(
            "spike_generator", len(trains), [{"spike_times": t, "precise_times": True} for t in trains]
        )
    currents = weights * V0 * capacitance * (1 / TAU_S - 1 / TAU_M)
    specification = {"weight": currents, "delay": np.full(len(weights), delay), "synapse_model": "static_synapse"}
    nest.Connect(sources + source[0].global_id, targets.astype(np.int64) + 1, "one_to_one", specification)
nest.Prepare()
start = time.perf_counter()
nest.Run(float(workload["duration"]))
seconds = time.perf_counter() - start
nest.Cleanup()
events = recorder.events
np.savez(sys.argv[2], seconds=seconds, times=events["times"], units=np.array(events["senders"]) - 1)
