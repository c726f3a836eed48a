"""The decisions of a log that holds only spikes, by the readout of the log that it is compared with."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import agree
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes
from eventsim.model.readout import Readout


def readout_of(log: Log, given: Readout | str | None) -> Readout | None:
    """The readout that was given, or else the one by which the log decided, if spikes are enough to apply it."""
    own = Readout(**log.settings["readout"]) if "readout" in log.settings else None
    if given is not None:
        usual, rule = own or Readout(list(log)[-1]), cast(Any, given)
        readout = given if isinstance(given, Readout) else replace(usual, rule=rule, discount=None)
        if not readout.needs_spikes or readout.population not in log:
            raise EventsimError(f"the `readout` of a log must go by the spikes of one of {list(log)}")
        readout.check_size(log[readout.population].n_units)
        return readout
    if log.decisions is None:
        return None
    if own is not None and own.needs_spikes:
        return own if own.population in log else None
    return _that_explains(log, own)


def decisions_of(readout: Readout, spikes: Spikes) -> NDArray[Any]:
    return readout.decide(readout.scores(readout.measure(spikes), 0.0, spikes.durations))


def _that_explains(log: Log, own: Readout | None) -> Readout | None:
    """A rule of spike counts that gives every one of the log's own decisions.

    Logs of release 0.2 do not name their readout. And a lone neuron's peak reaches its threshold just if it fires.
    """
    name, decisions = own.population if own else list(log)[-1], np.asarray(log.decisions)
    if name not in log or (own is not None and (own.rule != "peak" or log[name].n_units > 1)):
        return None
    classes = own.classes if own else _classes_of(log, decisions)
    for readout in (Readout(name, classes), Readout(name, rule="number")):
        try:
            readout.check_size(log[name].n_units)
        except EventsimError:
            continue
        ours = np.concatenate([decisions_of(readout, batch) for batch in log[name].batches()])
        if agree(ours, decisions).all():
            return readout
    return None


def _classes_of(log: Log, decisions: NDArray[Any]) -> NDArray[Any] | None:
    """The label of each column of scores. One that never won gets a label that no other has."""
    if not isinstance(scores := log.stored_scores, np.ndarray):
        return None
    known = dict(zip(scores.argmax(axis=1).tolist(), decisions.tolist(), strict=True))
    unknown = (f"class {k}" if decisions.dtype.kind == "U" else decisions.max() + 1 + k for k in range(scores.shape[1]))
    is_plain = all(column == label for column, label in known.items())
    return np.array([column if is_plain else known.get(column, label) for column, label in enumerate(unknown)])
