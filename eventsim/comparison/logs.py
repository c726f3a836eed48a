"""``compare_logs``: two stored logs, from this simulator or another."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import agree, checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar
from eventsim.comparison.closeup import Closeup, range_around
from eventsim.comparison.report import Report
from eventsim.comparison.sweep import USUAL_WINDOW, window_at
from eventsim.comparison.tally import Tally, combined, log_figures, tally_logs
from eventsim.comparison.verdict import Row, Tolerance
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes, offsets_of


def compare_logs(
    first: Log | Spikes,
    second: Log | Spikes,
    *,
    population: str | None = None,
    first_id: int | None = None,
    recurrent: bool = False,
    tolerance: Tolerance | None = None,
    window: float | None = None,
    timescale: float = USUAL_WINDOW,
) -> Report:
    """Say where ``second`` parts from ``first``, in the populations of the same name or in the only one of each.

    Args:
        population: compare only this one. It pairs with the other log's of that name, or with its only one.
        first_id: the id that ``second`` gives to neuron 0 of ``first``, such as 1 for NEST's first population.
        recurrent: judge by statistics, since the logs come from a recurrent network.
        tolerance, window, timescale: as for :func:`compare`.
    """
    ours, theirs = _paired(_as_log(first), _as_log(second), population)
    _check_samples(ours, theirs)
    numbering = {name: _numbering(ours[name], theirs[name], first_id) for name in ours}
    decided, labelled = ours.decisions is not None and theirs.decisions is not None, ours.labels is not None
    tolerance = tolerance or Tolerance.usual(decided and not recurrent, decided and labelled)
    tolerance.check_applies(decided, labelled, any_steady=not recurrent)
    dt = max((log.settings.get("dt") or 0 for log in (ours, theirs)), default=0) or None
    reach = window_at(dt, None if window is None else checked_time("window", window))

    def both(samples: Any) -> tuple[Log, Log]:
        other = theirs.select(samples).load()
        renumbered = {name: _renumbered(spikes, numbering[name]) for name, spikes in other.items()}
        return ours.select(samples).load(), other.replace(populations=renumbered)

    def tallies() -> Iterator[Tally]:
        counts = sum(spikes.counts for log in (ours, theirs) for spikes in log.values())
        with progress_bar("Comparing", ours.n_samples) as advance:
            for samples in ours.output._with(offsets=offsets_of(counts)).batch_bounds():
                yield {"n_samples": samples.stop - samples.start} | tally_logs(*both(samples), reach, timescale)
                advance(samples.stop - samples.start)

    def closeup(row: Row, where: dict[str, Any]) -> Closeup:
        logs = both(where["sample"])
        return Closeup(logs, range_around(where["time_ms"], max(log.output.durations[0] for log in logs)))

    row = {"dt": dt, "window_ms": reach} | log_figures(reduce(combined, tallies()), ours.n_samples)
    settings = {
        "population": population,
        "first_id": first_id,
        "recurrent": recurrent,
        "window": window,
        "timescale": timescale,
    }
    notes = list(_notes(_as_log(first), _as_log(second), ours, theirs))
    return Report([row], ours.n_samples, tolerance, list(ours) if recurrent else [], notes, settings, closeup)


def _as_log(data: Log | Spikes) -> Log:
    if not isinstance(data, Log | Spikes):
        raise EventsimError(f"compare_logs takes Spikes or a Log, not {type(data).__name__}; for a model use compare")
    return data if isinstance(data, Log) else Log({"spikes": data})


def _paired(first: Log, second: Log, population: str | None) -> tuple[Log, Log]:
    """Both logs with only the populations to compare, under the same names."""
    names = [name for name in first if name in second]
    if population is not None:
        names = [population] if population in first or population in second else []
    elif len(first) == len(second) == 1:
        names = list(first)
    if not names or any(name not in log and len(log) > 1 for name in names for log in (first, second)):
        raise EventsimError(
            f"cannot pair the populations {list(first)} with {list(second)}; name one with `population`, "
            "or take it out of each log first"
        )
    ours, theirs = (
        log.replace(populations={name: log.get(name, log.output) for name in names}) for log in (first, second)
    )
    return ours, theirs


def _check_samples(first: Log, second: Log) -> None:
    if first.n_samples != second.n_samples or not first.n_samples:
        raise EventsimError(
            f"the logs have {first.n_samples:,} and {second.n_samples:,} samples, but must cover the same ones; "
            "converting a long log with a `period` cuts it into samples"
        )
    if first.labels is not None and second.labels is not None and not agree(first.labels, second.labels).all():
        raise EventsimError("the logs have different labels, so they do not cover the same samples")


def _numbering(first: Spikes, second: Spikes, first_id: int | None) -> NDArray[np.uint32]:
    """For each unit of ``second``, the neuron of ``first`` with its id, or else a number past them."""
    ours, theirs = (np.arange(side.n_units) if side.unit_ids is None else side.unit_ids for side in (first, second))
    if first_id is None and not np.array_equal(ours, theirs):
        raise EventsimError(
            f"the logs number their neurons differently ({ours[0]} to {ours[-1]}, and {theirs[0]} to {theirs[-1]}). "
            "Give the second log's id for neuron 0 with `first_id`: 1 for NEST's first population, 0 if they agree"
        )
    if "U" in (ours.dtype.kind, theirs.dtype.kind):
        if first_id:
            raise EventsimError("these neurons have names, which pair as they are; give `first_id=0`")
        ours, theirs = ours.astype(str), theirs.astype(str)
    else:
        theirs = theirs - np.int64(first_id or 0)
    numbers = np.arange(len(theirs), dtype=np.uint32) + len(ours)
    _, in_ours, in_theirs = np.intersect1d(ours, theirs, return_indices=True)
    numbers[in_theirs] = in_ours
    return numbers


def _renumbered(spikes: Spikes, numbers: NDArray[np.uint32]) -> Spikes:
    return spikes.response(spikes.times, numbers[spikes.units], spikes.offsets, int(numbers.max()) + 1, None)


def _notes(first: Log, second: Log, ours: Log, theirs: Log) -> Iterator[str]:
    if left_out := [name for log in (first, second) if len(log) > 1 for name in log if name not in ours]:
        yield f"Not compared: {', '.join(map(repr, dict.fromkeys(left_out)))}."
    if not np.allclose(ours.output.durations, theirs.output.durations):
        lengths = " and ".join(f"{log.output.durations.sum():g}" for log in (ours, theirs))
        yield f"The logs cover {lengths} ms. Spikes past the end of the shorter one count as missing or extra."
    for which, log in (("first", first), ("second", second)):
        if roundings := log.settings.get("roundings"):
            yield f"In the {which} log, {'; '.join(roundings)}."
