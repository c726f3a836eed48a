"""Brunel's network and the microcircuit in NEST's clocked models at 0.1 ms, timing only the run."""

import json
import sys
import time

import nest
import numpy as np

job = json.loads(str(np.load(sys.argv[1])["job"]))
nest.verbosity = nest.VerbosityLevel.ERROR
nest.set(resolution=0.1, local_num_threads=job["threads"])


def brunel(g, eta):
    cell = {"tau_m": 20.0, "t_ref": 2.0, "E_L": 0.0, "V_m": 0.0, "V_reset": 10.0, "V_th": 20.0}
    exc, inh = (nest.Create("iaf_psc_delta", size, cell) for size in (10_000, 2500))
    noise = nest.Create("poisson_generator", params={"rate": 10_000.0 * eta})
    nest.Connect(noise, exc + inh, syn_spec={"weight": 0.1, "delay": 1.5})
    for source, degree, weight in ((exc, 1000, 0.1), (inh, 250, -0.1 * g)):
        nest.Connect(
            source, exc + inh, {"rule": "fixed_indegree", "indegree": degree}, {"weight": weight, "delay": 1.5}
        )
    return [exc, inh]


def microcircuit(populations, projections, pa_per_mv):
    cell = {"tau_m": 10.0, "tau_syn_ex": 0.5, "tau_syn_in": 0.5, "t_ref": 2.0, "C_m": 250.0}
    cell |= {"E_L": -65.0, "V_reset": -65.0, "V_th": -50.0}
    groups = [
        nest.Create("iaf_psc_exp", size, cell | {"I_e": 250.0 * drive, "V_m": nest.random.normal(mean, deviation)})
        for size, drive, mean, deviation in populations
    ]
    for source, target, count, weight, delay in projections:
        synapse = {
            "weight": nest.random.normal(weight * pa_per_mv, abs(weight) * pa_per_mv / 10),
            "delay": nest.math.redraw(nest.random.normal(delay, delay / 2), min=0.05, max=np.inf),
        }
        nest.Connect(groups[source], groups[target], {"rule": "fixed_total_number", "N": count}, synapse)
    return groups


groups = {"brunel": brunel, "microcircuit": microcircuit}[job["model"]](*job["arguments"])
recorders = [nest.Create("spike_recorder") for _ in groups]
for group, recorder in zip(groups, recorders, strict=True):
    nest.Connect(group, recorder)
nest.Prepare()
start = time.perf_counter()
nest.Run(700.0)
seconds = time.perf_counter() - start
rates = [2 * (each.events["times"] >= 200).sum() / len(group) for each, group in zip(recorders, groups, strict=True)]
np.savez(sys.argv[2], seconds=seconds, rates=rates)
