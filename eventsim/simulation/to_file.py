"""Simulating from a file to a file, in constant memory and so that a killed job can go on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim import io
from eventsim._base.atomic import PathLike
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.io.formats import NATIVE, for_output
from eventsim.io.native.spikes import write_batches
from eventsim.model.network import Network
from eventsim.simulation.running import Simulation
from eventsim.simulation.shards import shard_folder

_FEW = 20  # unlabelled samples whose decisions are worth listing


def simulate_to_file(
    path: PathLike,
    network: Network | Any,
    spikes: Spikes | Log,
    backend: str | None = None,
    *,
    client: Any = None,
    provenance: Mapping[str, Any] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """As :func:`eventsim.simulate`, but the log streams to ``path``. Returns its totals and accuracy.

    Finished shards are kept in a hidden folder beside ``path`` until the log is whole. The same call takes them up.
    """
    path, simulation, spikes = Path(path), Simulation(network, backend, **options), as_spikes(spikes)
    is_native = for_output(path).name == NATIVE
    simulation.warn_of_rounding()
    simulation.network.readout.warn_of_foreign(spikes.labels)
    with shard_folder(path) as folder:
        whole = path if is_native else folder / "whole.shard"
        batches = simulation.shards(spikes, client, folder)
        whole.parent.mkdir(exist_ok=True)
        write_batches(whole, batches, provenance)
        log = io.open(whole)
        assert isinstance(log, Log)
        if not is_native:
            io.write(path, log, provenance=log.settings)
    facts = {name: simulation.settings.get(name) for name in ("backend", "dt")} | {"samples": log.n_samples}
    if log.labels is None and log.decisions is not None and log.n_samples <= _FEW:
        facts["decisions"] = log.decisions.tolist()
    return facts | {"spikes": {name: spikes.n_events for name, spikes in log.items()}, "accuracy": log.accuracy}
