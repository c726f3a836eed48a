"""Prophesee RAW files in EVT 2.0 and 3.0: a text header, then words that set a state or are events in it.

They are decoded here because faery moves events whose time steps back, and drops those past the sensor's edge.
"""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.account import skip
from eventsim.data.spikes import Spikes
from eventsim.io.formats.cameras.dat import USUAL_SIZES, stated_size
from eventsim.io.formats.cameras.recording import Camera, WrappingCounter, header_lines, records, sensor_size
from eventsim.io.options import Reading

_PLUGINS = {"genx320": (320, 320), "gen3": (640, 480), "gen4|imx636": (1280, 720)}

_OFF, _ON = 0x0, 0x1
_ROW, _PIXEL, _VECTOR_BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _CONTINUED_4 = 0x0, 0x2, 0x3, 0x4, 0x5, 0x6, 0x7
_TIME_HIGH, _TRIGGER, _OTHER, _CONTINUED = 0x8, 0xA, 0xE, 0xF
_COMMON = [_TIME_HIGH, _TRIGGER, _OTHER, _CONTINUED]
_UNSET = -(2**50)
"""A part of the state that no word has set yet. Events in it have no time or place, and are counted as invalid."""


def read(path: Path, reading: Reading) -> Spikes:
    with path.open("rb") as file:
        header = "\n".join(header_lines(file, b"% ", rb"% end\s"))
        version = re.search(r"^% (?:evt (\d)\.0|format EVT(\d)\b)", header, re.MULTILINE)
        if version is None or (major := version[1] or version[2]) not in "23":
            raise EventsimError("its header names neither EVT 2.0 nor EVT 3.0")
        size = sensor_size(reading.sensor or stated_size(header), header, _PLUGINS)
        camera = Camera(size, USUAL_SIZES[1:])
        if major == "2":
            _decode_evt2(records(file, "<u4"), camera)
        else:
            _decode_evt3(records(file, "<u2"), camera)
    return camera.finish()


class _State:
    """A value that holds from the word that sets it until the next such word, across blocks."""

    def __init__(self, value: int = _UNSET) -> None:
        self.value = value

    def follow(self, is_setter: NDArray[np.bool_], values: NDArray[Any], words: NDArray[np.int64]) -> NDArray[np.int64]:
        """The value in force at each of ``words``, where the marked words of the block set it to ``values``."""
        history = np.concatenate([[self.value], values], dtype=np.int64)
        self.value = int(history[-1])
        return history.take(np.cumsum(is_setter, dtype=np.int32).take(words))


def _decode_evt2(blocks: Iterable[NDArray[np.uint32]], camera: Camera) -> None:
    clock, high = WrappingCounter(28), _State()
    for words in blocks:
        kinds = _checked_kinds(words >> 28, [_OFF, _ON, *_COMMON])
        is_high, at = kinds == _TIME_HIGH, np.flatnonzero(kinds <= _ON)
        highs = high.follow(is_high, clock.unwrap(words[is_high] & 0x0FFFFFFF), at)
        events = words[at]
        times = highs * 64 + ((events >> 22) & 0x3F)
        _add(camera, highs != _UNSET, times, (events >> 11) & 0x7FF, events & 0x7FF, events >> 28)


def _decode_evt3(blocks: Iterable[NDArray[np.uint16]], camera: Camera) -> None:
    clock = WrappingCounter(12)
    high, low, row, column, polarity = _State(), _State(0), _State(), _State(), _State(0)
    known = [_ROW, _PIXEL, _VECTOR_BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW, _CONTINUED_4, *_COMMON]
    for words in blocks:
        kinds, data = _checked_kinds(words >> 12, known), (words & 0xFFF).astype(np.int64)

        # A vector word is a mask over the next 12 or 8 columns after its base.
        widths = np.where(kinds == _VECTOR_12, 12, np.where(kinds == _VECTOR_8, 8, 0))
        masks = np.where(kinds == _PIXEL, 1, data & ((1 << widths) - 1)).astype("<u2")
        firing = np.flatnonzero(masks)
        bits = np.flatnonzero(np.unpackbits(masks[firing].view(np.uint8), bitorder="little").view(bool))
        at, passed = firing[bits >> 4], np.cumsum(widths) - widths
        is_base, is_single = kinds == _VECTOR_BASE, kinds[at] == _PIXEL
        bases = column.follow(is_base, (data[is_base] & 0x7FF) - passed[is_base], at)
        column.value += int(widths.sum())
        x = np.where(is_single, data[at] & 0x7FF, bases + passed[at] + (bits & 0xF))
        on = np.where(is_single, data[at] >> 11, polarity.follow(is_base, data[is_base] >> 11, at))
        y = row.follow(kinds == _ROW, data[kinds == _ROW] & 0x7FF, at)

        # The high time is repeated often; only a change of it sets the low time back to 0.
        is_high, sets_low = kinds == _TIME_HIGH, kinds == _TIME_LOW
        new_highs = clock.unwrap(data[is_high])
        sets_low[is_high] = np.diff(new_highs, prepend=high.value) != 0
        highs = high.follow(is_high, new_highs, at)
        lows = low.follow(sets_low, np.where(is_high, 0, data)[sets_low], at)
        _add(camera, (highs != _UNSET) & (x >= 0) & (y >= 0), highs * 4096 + lows, x, y, on)


def _checked_kinds(kinds: NDArray[Any], known: list[int]) -> NDArray[Any]:
    counts = np.bincount(kinds, minlength=16)
    if unknown := set(np.flatnonzero(counts).tolist()) - set(known):
        raise EventsimError(f"it is corrupted: it has a word of the unknown type {min(unknown):#x}")
    skip(counts[_TRIGGER] + counts[_OTHER])
    return kinds


def _add(camera: Camera, valid: NDArray[np.bool_], *columns: NDArray[Any]) -> None:
    skip(len(valid) - np.count_nonzero(valid))
    camera.add(*(columns if valid.all() else (column[valid] for column in columns)))
