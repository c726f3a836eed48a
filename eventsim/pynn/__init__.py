"""A back end for PyNN (Davison et al. 2009): `import eventsim.pynn as sim`. It needs the extra `eventsim[pynn]`."""
# ruff: noqa: E402, F401, F403

import sys
from typing import Any

from eventsim._base.extras import import_extra

import_extra("pyNN.common", "pynn", "the PyNN back end")

from pyNN import common, errors, random, space
from pyNN.connectors import *
from pyNN.connectors import FixedProbabilityConnector
from pyNN.network import Network
from pyNN.random import GSLRNG, NumpyRNG, RandomDistribution
from pyNN.recording import get_io
from pyNN.space import Space
from pyNN.standardmodels import ModelNotAvailable, StandardCellType

import eventsim as es
from eventsim.pynn import simulator
from eventsim.pynn.cells import *
from eventsim.pynn.electrodes import ACSource, DCSource, NoisyCurrentSource, StepCurrentSource
from eventsim.pynn.populations import Assembly, Population, PopulationView
from eventsim.pynn.projections import Projection
from eventsim.pynn.sources import *
from eventsim.pynn.synapses import *
from eventsim.pynn.synapses import StaticSynapse

NativeRNG = NumpyRNG

sys.modules.setdefault("pyNN.eventsim", sys.modules[__name__])


def setup(timestep: float = 0.1, min_delay: Any = "auto", **extra_params: Any) -> int:
    """Start a new model.

    Args:
        timestep: in ms. It is only the default delay, and the interval at which traces are sampled.
        min_delay: in ms; the default delay, if given.
        **extra_params: `max_delay`; `rng_seed`, of spike sources, noise and stochastic synapses; and `threads` and
            `tolerance`, as for `eventsim.simulate`. Those of other back ends are passed over.

    Returns:
        The rank of this process, which is 0.
    """
    common.setup(timestep, min_delay, **extra_params)
    simulator.state.clear(timestep, min_delay, **extra_params)
    es.Stream(es.Network(0, {"cell": es.Population(1)})).feed([], [], 1.0)  # loads the engine, as other back ends do
    return 0


def end(compatible_output: bool = True) -> None:
    """Write what was recorded with a file name."""
    for population, variables, filename in simulator.state.write_on_end:
        population.write_data(get_io(filename), variables)
    simulator.state.write_on_end = []


def as_network() -> es.Network:
    """The script's model as it starts, to save, compare or run on a clock. Its inputs are the spike sources."""
    return simulator.state.network(learned=False)


def input_spikes(duration: float, seed: int = 0) -> es.Spikes:
    """One sample of `duration` ms from the spike sources, as the input of `as_network()`."""
    return simulator.state.drawn(duration, seed)


def list_standard_models() -> list[str]:
    """The names of the cell types."""
    return [name for name, kind in globals().items() if isinstance(kind, type) and StandardCellType in kind.__mro__[1:]]


run, run_until = common.build_run(simulator)
run_for, reset, initialize, set = run, common.build_reset(simulator), common.initialize, common.set
get_current_time, get_time_step, get_min_delay, get_max_delay, num_processes, rank = common.build_state_queries(
    simulator
)
create, record = common.build_create(Population), common.build_record(simulator)
connect = common.build_connect(Projection, FixedProbabilityConnector, StaticSynapse)


def record_v(source: Any, filename: str) -> None:
    record(["v"], source, filename)


def record_gsyn(source: Any, filename: str) -> None:
    record(["gsyn_exc", "gsyn_inh"], source, filename)


globals().update(
    (name, type(name, (ModelNotAvailable,), {}))
    for name in (
        "GIF_cond_exp", "MultiCompartmentNeuron", "SpikeSourceInhGamma", "ElectricalSynapse", "MultiQuantalSynapse",
        "StochasticTsodyksMarkramSynapse", "Vogels2011Rule",
    )
)  # fmt: skip
