"""From paths and options to samples: read, then shape, then join."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError
from eventsim.data import shaping
from eventsim.data.log import Log
from eventsim.data.outofcore.spool import scratch
from eventsim.data.shaping.trials import observed_only
from eventsim.data.spikes import Spikes
from eventsim.io import formats
from eventsim.io.damage import errors_naming
from eventsim.io.options import Reading, ReadOptions, listing_options
from eventsim.model.network import Network

Sources: TypeAlias = PathLike | Sequence[PathLike]


@listing_options
def open(path: Sources, **options: Unpack[ReadOptions]) -> Spikes | Log:
    """As `read`, for data of any size: the events stay on disk until they are needed.

    An eventsim file is read in place. A large source in another format is decoded once, into scratch files.

    Args:
        path: a file or folder of any supported format. Several are joined.
        **options: as for `read`.

    Returns:
        A recording, or a log if the source has several populations. Indexing it reads nothing; `load()` does.

    Example:
        >>> es.write("spikes.h5", es.generate.poisson(100, 10, 20.0, 100.0, seed=0))
        >>> len(es.open("spikes.h5")[:5].load())
        5
    """
    return load_sources(paths_of(path), Reading(**options))


@listing_options
def read(path: Sources, **options: Unpack[ReadOptions]) -> Spikes | Log:
    """Read a recording or a log into memory.

    Args:
        path: a file or folder of any supported format. Several are joined.
        **options: facts that the file lacks, and how to shape it; see `ReadOptions`.

    Returns:
        A recording, or a log if the source has several populations. Its times are in ms.

    Example:
        >>> _ = Path("units.csv").write_text("time,unit\\n0.5,0\\n1.25,1\\n")
        >>> es.read("units.csv", time_unit="s").times
        array([ 500., 1250.])
        >>> np.savez("trials.npz", counts=[[0, 2, 0], [1, 0, 0]], side=["left", "right"])
        >>> es.read("trials.npz", raster="sample,time", bin=10.0, label="side").times
        array([10., 10.,  0.])
    """
    with scratch(spill=False):
        return open(path, **options).load()


def open_for(network: Network, path: PathLike, **options: Any) -> Spikes | Log:
    """As `open`, with any sound encoded as it was for the network's training."""
    token = formats.SOUND_ENCODING.set((network.training and network.training.encoding) or "audio")
    try:
        return open(path, **options)
    finally:
        formats.SOUND_ENCODING.reset(token)


def paths_of(sources: Sources) -> list[Path]:
    return [Path(each) for each in sources] if isinstance(sources, list | tuple) else [Path(sources)]  # type: ignore[arg-type]


def load_sources(paths: Sequence[Path], reading: Reading) -> Spikes | Log:
    if len(paths := formats.distinct_recordings(paths)) == 1:
        return _load(paths[0], reading)
    return shaping.join(formats.one_population(_load(path, reading), path) for path in paths)


def _load(path: Path, reading: Reading) -> Spikes | Log:
    source = formats.recognise(path, reading)
    if source.name == "nwb" and reading.trials is None and (reading.align or reading.label):
        reading = reading.replace(trials=path)
    is_cut = bool(vars(reading).keys() & {"trials", "period", "window"})
    if reading.trials is None and (
        reading.align or reading.trial_time_unit or (reading.drop_unobserved and not is_cut)
    ):
        raise EventsimError(f"{path} has no trials to cut; give their table with `trials`")
    data = source.read(path, reading if reading.trials is None else reading.replace(label=None))
    if not is_cut and len({each.tobytes() for each in (getattr(data, "observed", None) or {}).values()}) > 1:
        message = "its units were observed over different intervals, and look silent outside them unless it is cut"
        warnings.warn(f"{path}: {message}", stacklevel=2)
    if vars(reading).keys() <= {*reading.facts, "population"}:
        return data

    spikes = _select(formats.one_population(data, path), reading)
    if is_cut:
        cut = _cut(spikes._with(observed=None), reading)
        with errors_naming(path):
            spikes = observed_only(cut, spikes, reading.trials is None, reading.drop_unobserved)
    return shaping.drop_empty(spikes) if reading.drop_empty else spikes


def _cut(spikes: Spikes, reading: Reading) -> Spikes:
    if reading.trials is not None:
        from eventsim.io.trials import cut_by_table

        return cut_by_table(spikes, reading)
    if reading.period is not None:
        return shaping.cut_periods(spikes, reading.period, reading.window)
    return shaping.cut_window(spikes, *reading.window)


def _select(spikes: Spikes, reading: Reading) -> Spikes:
    if (units := reading.units) is not None:
        spikes = shaping.select_units(spikes, _ids_in(units) if isinstance(units, str) else units)
    if reading.region is not None:
        spikes = shaping.crop(spikes, *reading.region)
    if reading.downsample is not None:
        spikes = shaping.downsample(spikes, reading.downsample)
    return shaping.merge_polarities(spikes) if reading.merge_polarities else spikes


def _ids_in(text: str) -> Iterator[Any]:
    for item in map(str.strip, text.split(",")):
        span = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", item)
        yield from range(int(span[1]), int(span[2]) + 1) if span and int(span[1]) <= int(span[2]) else [item]
