"""Simulating from a file to a file, in constant memory and so that a killed job can go on."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eventsim._base.atomic import PathLike
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.io.formats import NATIVE
from eventsim.io.native.spikes import open_native, write_batches
from eventsim.io.writing import checked_target, write
from eventsim.model.network import Model
from eventsim.simulation.running import Simulation, counting
from eventsim.simulation.shards import shard_folder

_FEW = 20  # unlabelled samples whose decisions are worth listing


def simulate_to_file(
    path: PathLike,
    network: Model,
    spikes: Spikes | Log | None = None,
    backend: str | None = None,
    *,
    client: Any = None,
    provenance: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """As `simulate`, but the log streams to a file.

    Finished shards are kept in a hidden folder beside it until the log is whole. The same call takes them up.

    Args:
        path: the log to write, in any format of `write`.
        network: a `Network` or a fitted classifier.
        spikes: the input, which may be left on disk by `open`.
        backend: as for `simulate`.
        client: a `dask.distributed.Client`, to spread the shards over its workers.
        provenance: plain data to keep with the log.
        overwrite: replace any file. By default only a log that eventsim wrote is replaced.
        **settings: the other keywords of `simulate`.

    Returns:
        The `backend`, its `dt`, the numbers of `samples` and of each population's `spikes`, and the `accuracy`.
        With a `chip`, also its `saturations` and `synaptic_operations`.

    Example:
        >>> network = es.Network(1, {"out": es.Population(1)}, [es.Connection("input", "out", [[1.2]])])
        >>> es.simulate_to_file("log.h5", network, es.Spikes.from_samples([([10.0], [0])]))["spikes"]
        {'out': 1}
    """
    path, simulation = Path(path), Simulation(network, backend, **settings)
    inputs = [] if spikes is None else [getattr(as_spikes(spikes), "path", None)]
    is_native = checked_target(path, None, ["log"], overwrite, inputs=inputs).name == NATIVE
    spikes = simulation.accept(spikes)
    with shard_folder(path) as folder:
        whole = path if is_native else folder / "whole.shard"
        counts: dict[str, Any] = {}
        batches = counting(simulation.shards(spikes, client, folder), counts)
        whole.parent.mkdir(exist_ok=True)
        write_batches(whole, batches, provenance)
        log = open_native(whole)
        assert isinstance(log, Log)
        if not is_native:
            write(path, log, provenance=log.settings, overwrite=overwrite)
    facts = {name: simulation.facts.get(name) for name in ("backend", "dt")} | {"samples": log.n_samples}
    if log.labels is None and log.decisions is not None and log.n_samples <= _FEW:
        facts["decisions"] = log.decisions.tolist()
    return (
        facts | {"spikes": {name: spikes.n_events for name, spikes in log.items()}, "accuracy": log.accuracy} | counts
    )
