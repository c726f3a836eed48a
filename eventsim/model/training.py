"""What a trained network remembers of its data, and holding new data against that."""

import math
import warnings
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import are_words, listed
from eventsim._base.errors import EventsimError
from eventsim.data.spikes import Spikes

_UNIT_MISTAKE = 200
"""Samples that last this many times as long, or as short, with about as many events, are in another unit of time."""


@dataclass(frozen=True)
class Training:
    """Facts about how a network was trained. Each is None where it is not known.

    Attributes:
        duration: the median of the samples, in ms.
        events: the median number in a sample.
        viewport: that of the samples, if their sensor was cropped or downsampled.
        class_names: the name of each of the readout's classes.
        dtype: the precision, if it was trained on a clock.
        knows_units: whether the network's `input_ids`, or their absence, are those of the samples.
        encoding: by which the samples were made from signals.
        tail: the ms for which an open-ended sample ran on past its end, if not the network's `response_time`.
    """

    duration: float | None = None
    events: float | None = None
    viewport: tuple[int, ...] | None = None
    class_names: tuple[str, ...] | None = None
    dtype: str | None = None
    knows_units: bool = True
    encoding: str | None = None
    tail: float | None = None

    @classmethod
    def on(cls, spikes: Spikes, labels: NDArray[Any], classes: NDArray[Any] | None) -> "Training":
        """The facts of these samples. Their class names count only if `labels` are their own."""
        names = None
        if classes is not None and spikes.labels is not None and np.array_equal(labels, spikes.labels):
            names = _names_of(classes, spikes.class_names)
        medians = float(np.median(spikes.durations)), float(np.median(spikes.counts))
        return cls(*medians, spikes.viewport, names, encoding=spikes.encoding)

    def may_be_on(self, spikes: Spikes) -> bool:
        """Whether these could be the very samples."""
        return self.events == float(np.median(spikes.counts))

    @classmethod
    def from_plain(cls, facts: dict[str, Any]) -> "Training":
        """From what JSON has made of its attributes."""
        known = {field.name: facts[field.name] for field in fields(cls) if field.name in facts}
        return cls(**{name: tuple(fact) if isinstance(fact, list) else fact for name, fact in known.items()})  # type: ignore[arg-type]

    def check_units(self, spikes: Spikes) -> None:
        """Refuse units that mean something else."""
        if self.encoding and spikes.encoding not in (None, self.encoding):
            raise EventsimError(
                f"the data was encoded as '{spikes.encoding}', but the model was trained on '{self.encoding}'; "
                "encode it that way, or read it with that as its `encoding`"
            )
        if self.viewport and spikes.viewport and tuple(self.viewport) != spikes.viewport:
            theirs, ours = (
                f"from pixel ({x}, {y}), downsampled by {n}" for x, y, n in (spikes.viewport, self.viewport)
            )
            raise EventsimError(
                f"the data is a crop of its sensor {theirs}, but the model was trained on one {ours}; "
                "use the same `region` and `downsample`"
            )

    def check_time_unit(self, spikes: Spikes) -> None:
        """A recording that really is that much longer has that many more events too."""
        if not (self.duration and self.events and len(spikes)):
            return
        duration, events = float(np.median(spikes.durations)), float(np.median(spikes.counts))
        ratio = duration / self.duration
        if abs(math.log(ratio)) > math.log(_UNIT_MISTAKE) and events > 1 and 0.2 < events / self.events < 5:
            factor = f"{ratio:,.0f} times as long" if ratio > 1 else f"{1 / ratio:,.0f} times as short"
            raise EventsimError(
                f"the samples last {duration:,.6g} ms, {factor} as the {self.duration:,.6g} ms that the model was "
                "trained on, with about as many events. Their time unit is likely wrong: check `time_unit`, and that "
                "times are in ms. If they are right, simulate with a `duration`"
            )


def unit_places(wanted: NDArray[Any] | None, spikes: Spikes) -> NDArray[np.uint32] | None:
    """The input that each unit of the data belongs to, or None if they are in order. Without ids, units are indices."""
    if wanted is None and spikes.unit_ids is None:
        return None
    ours, theirs = ((np.arange(spikes.n_units) if ids is None else ids) for ids in (wanted, spikes.unit_ids))
    if (ours.dtype.kind == "U") != (theirs.dtype.kind == "U"):
        ours, theirs = ours.astype(str), theirs.astype(str)
    if np.array_equal(ours, theirs):
        return None
    if len(np.unique(ours)) == len(ours) and np.array_equal(np.sort(ours), np.sort(theirs)):
        return np.argsort(ours)[np.argsort(np.argsort(theirs))].astype(np.uint32)
    if wanted is None or spikes.unit_ids is None:
        named, plain = ("the data", "the model") if wanted is None else ("the model", "the data")
        raise EventsimError(
            f"{named} has the unit ids {listed(theirs if wanted is None else ours)} and {plain} has none, so they "
            "cannot be matched. If they are the same units in the same order, set or drop the data's ids with "
            "replace(unit_ids=...)"
        )
    strange = np.argmax(~np.isin(theirs, ours) if not np.isin(theirs, ours).all() else ours != theirs)
    raise EventsimError(
        f"the data has the unit {theirs[strange]} where the model was trained on {ours[strange]}; select the same units"
    )


def classes_as_numbered(names: tuple[str, ...], spikes: Spikes) -> tuple[NDArray[Any], tuple[str, ...] | None] | None:
    """The label by which the data knows each of the classes `names`, and its class names with any that it lacks."""
    if spikes.labels is not None and spikes.labels.dtype.kind == "U":
        return np.array(names), spikes.class_names
    if spikes.class_names is None or not set(names) & set(spikes.class_names):
        return None
    known = (*spikes.class_names, *(name for name in names if name not in spikes.class_names))
    return np.array([known.index(name) for name in names]), known


def check_labels(classes: NDArray[Any], labels: NDArray[Any] | None, stated: bool) -> None:
    """A poor accuracy would look like a bad model, when it is the labels that name the classes otherwise."""
    if labels is None or not len(labels):
        return
    distinct = np.unique(labels)
    ours, theirs = listed(classes), listed(distinct)
    if distinct.dtype.kind in "iuf" and classes.dtype.kind in "iuf" and len(distinct) == len(classes) > 1:
        shifts = distinct.astype(np.float64) - np.sort(classes)
        if abs(shifts[0]) == 1 and (shifts == shifts[0]).all():
            message = (
                f"the data's labels ({theirs}) are the model's classes ({ours}) shifted by one; "
                "one of them likely counts from 1 and the other from 0"
            )
            if stated:
                raise EventsimError(f"{message}. Renumber the labels")
            warnings.warn(message, stacklevel=4)
    if not stated and are_words(distinct) and len(distinct) == len(classes):
        warnings.warn(
            f"the model numbers its classes and the data names them ({theirs}), so there is no accuracy. Number the "
            "labels, or give the model a Readout with these names as its classes, in the order of its outputs",
            stacklevel=4,
        )
    if stated and not np.isin(distinct.astype(str), classes.astype(str)).any() and not np.isin(distinct, classes).any():
        warnings.warn(f"none of the data's labels ({theirs}) is a class of the model ({ours})", stacklevel=4)


def _names_of(classes: NDArray[Any], class_names: tuple[str, ...] | None) -> tuple[str, ...] | None:
    if classes.dtype.kind == "U":
        return tuple(classes.tolist())
    if class_names is None or classes.dtype.kind not in "iu" or classes.min() < 0 or classes.max() >= len(class_names):
        return None
    names = tuple(class_names[number] for number in classes.tolist())
    return names if len(set(names)) == len(names) else None
